{{- define "nodevouch.rules.cluster" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch]
{{- if (include "nodevouch.writes" . | fromJson).resources }}
- apiGroups: [""]
  resources: [nodes/status]
  verbs: [patch]
{{- end }}
# Giving a report to a Node's namesake changes its owner, which OwnerReferencesPermissionEnforcement takes for a delete.
- apiGroups: [nodevouch.io]
  resources: [nodereports]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [nodevouch.io]
  resources: [nodelabelrules]
  verbs: [list, watch]
- apiGroups: [nodevouch.io]
  resources: [nodemachines]
  verbs: [get, list, watch]
- apiGroups: [nodevouch.io]
  resources: [nodelabelrules/status, nodemachines/status]
  verbs: [patch]
# To tell a deleted rule or NodeMachine from a deleted CRD.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [nodelabelrules.nodevouch.io, nodemachines.nodevouch.io]
  verbs: [get]
{{- if include "nodevouch.approves" . }}
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [get, list, watch]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/approval]
  verbs: [update]
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  resourceNames: [kubernetes.io/kubelet-serving]
  verbs: [approve]
{{- end }}
{{- if or (include "nodevouch.isOn" (list . "--nfd" .Values.nfd.enabled)) (include "nodevouch.isOn" (list . "--nfd-compare" false)) }}
- apiGroups: [nfd.k8s-sigs.io]
  resources: [nodefeaturerules, nodefeatures]
  verbs: [list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [nodefeaturerules.nfd.k8s-sigs.io]
  verbs: [get]
{{- end }}
{{- if .Values.serviceEndpoints }}
- apiGroups: [""]
  resources: [services]
  verbs: [get]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list]
{{- end }}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# Its own Lease, and that of an installation in another namespace.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nodevouch]
  verbs: [get]
# The public keys by which it tells real tokens from a flood of false ones.
- nonResourceURLs: [/openid/v1/jwks]
  verbs: [get]
{{- end }}

{{- define "nodevouch.rules.own" }}
# The key from which every replica derives the same TPM challenges.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nodevouch-attestation]
  verbs: [get, create, patch]
{{- if not (or .Values.tls.existingSecret .Values.tls.certManager.enabled) }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nodevouch-ca]
  verbs: [list, watch, update]
{{- end }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [nodevouch-ca, nodevouch-owned-keys, nodevouch-status]
  verbs: [get, list, watch, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nodevouch, nodevouch-heard]
  verbs: [get, update]
# Before Kubernetes 1.30, a token does not name its pod's node.
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
{{- end }}

{{- define "nodevouch.rules.installation" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nodevouch-installation]
  verbs: [get, create, update]
{{- end }}

{{- define "nodevouch.rules.events" }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "nodevouch.rules.apiServer" }}
# The API server's addresses, which no node gets a certificate for.
- apiGroups: [""]
  resources: [services, endpoints]
  resourceNames: [kubernetes]
  verbs: [get]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list]
{{- end }}

{{- define "nodevouch.rules.clusterInfo" }}
# The API server's address as joining nodes are told it, which no node gets a certificate for.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-info]
  verbs: [get]
{{- end }}

{{- define "nodevouch.rules.hosts" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ . | quote }}]
  verbs: [list, watch, create, patch]
{{- include "nodevouch.rules.events" . }}
{{- end }}

{{- range list "controller" "agent" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodevouch-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "nodevouch.labels" . | nindent 2 }}
automountServiceAccountToken: {{ eq . "controller" }}
{{- end }}
{{ include "nodevouch.grant" (list . "nodevouch-controller" "" (include "nodevouch.rules.cluster" .)) }}
{{ include "nodevouch.grant" (list . "nodevouch-controller" .Release.Namespace (include "nodevouch.rules.own" .)) }}
{{ include "nodevouch.grant" (list . "nodevouch-installation" "kube-system" (include "nodevouch.rules.installation" .)) }}
{{ include "nodevouch.grant" (list . "nodevouch-events" "default" (include "nodevouch.rules.events" .)) }}
{{- if include "nodevouch.approves" . }}
{{ include "nodevouch.grant" (list . "nodevouch-api-server" "default" (include "nodevouch.rules.apiServer" .)) }}
{{ include "nodevouch.grant" (list . "nodevouch-cluster-info" "kube-public" (include "nodevouch.rules.clusterInfo" .)) }}
{{- end }}
{{- if .Values.acceptKubeletCertificates }}
{{ include "nodevouch.binding" (list . "nodevouch-client-ca" "kube-system" "extension-apiserver-authentication-reader") }}
{{- end }}
{{- with .Values.hosts.configMap }}
{{ include "nodevouch.grant" (list $ "nodevouch-hosts" (dir .) (include "nodevouch.rules.hosts" (base .))) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodevouch-reader
  {{- include "nodevouch.labels" . | nindent 2 }}
rules:
  - apiGroups: [nodevouch.io]
    resources: [nodereports, nodemachines]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nodevouch-ca]
    verbs: [get]
