apiVersion: v1
kind: Namespace
metadata:
  name: nodevouch
  labels:
    # The agent uses the host's network and two read-only host mounts.
    pod-security.kubernetes.io/enforce: privileged
