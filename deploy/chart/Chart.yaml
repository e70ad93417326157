apiVersion: v2
name: nodevouch
description: Node labels that a node cannot forge
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
