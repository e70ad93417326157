{{- $guards := include "nodevouch.isOn" (list . "--join-guard" .Values.join.guard) }}
{{- $joins := include "nodevouch.isOn" (list . "--join" .Values.join.enabled) }}
{{- $kubelets := "kubernetes.io/kube-apiserver-client-kubelet" }}

{{- define "nodevouch.rules.clientRequests" }}
# To mark a request as cleared or refused, or to reply to it. Its spec cannot be changed.
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [get, list, watch, patch]
{{- if . }}
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/approval]
  verbs: [update]
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  resourceNames: [kubernetes.io/kube-apiserver-client-kubelet]
  verbs: [approve]
{{- end }}
{{- end }}

{{/* Takes the root, the name, the operations and the resources. */}}
{{- define "nodevouch.policyOnRequests" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ index . 1 }}
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [certificates.k8s.io]
        apiVersions: ["*"]
        operations: [{{ index . 2 }}]
        resources: [{{ index . 3 }}]
{{- end }}

{{- if or $guards $joins }}
{{- if not (include "nodevouch.servesPolicies" .) }}
{{- fail "join.guard and join.enabled need admission policies, and so Kubernetes 1.30 or later" }}
{{- end }}
{{- if and .Values.dryRun $guards }}
{{- fail "with dryRun the controller clears no request, so join.guard would stop every kubelet from joining or renewing" }}
{{- end }}
{{ include "nodevouch.grant" (list . "nodevouch-client-requests" "" (include "nodevouch.rules.clientRequests" $joins)) }}
---
{{ include "nodevouch.policyOnRequests" (list . "nodevouch-join-marks" "CREATE, UPDATE" "certificatesigningrequests, certificatesigningrequests/approval, certificatesigningrequests/status") }}
  matchConditions:
    - name: is-not-the-controller
      expression: request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:nodevouch-controller'
  validations:
    - message: only nodevouch's controller may set the annotations nodevouch.io/cleared, nodevouch.io/refused and nodevouch.io/reply
      reason: Forbidden
      expression: >-
        ['nodevouch.io/cleared', 'nodevouch.io/refused', 'nodevouch.io/reply'].all(k,
        oldObject == null ? !object.metadata.?annotations[?k].hasValue()
        : object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])
    - message: the join token may send only small requests, for the signers nodevouch.io/join and {{ $kubelets }}
      reason: Forbidden
      expression: >-
        !('system:bootstrappers:nodevouch' in request.userInfo.?groups.orValue([]))
        || (object.spec.signerName in ['nodevouch.io/join', '{{ $kubelets }}']
        && size(object.spec.request) <= 8192 && size(object.metadata.name) <= 253 && size(object.metadata.?generateName.orValue('')) <= 253
        && !has(object.metadata.labels) && !has(object.metadata.finalizers) && !has(dyn(object.metadata).ownerReferences)
        && object.metadata.?annotations.orValue({}).all(k, k in ['nodevouch.io/keys', 'nodevouch.io/proof', 'nodevouch.io/hostname']
        && size(object.metadata.annotations[k]) <= (k == 'nodevouch.io/keys' ? 12288 : 1024)))
---
{{ include "nodevouch.policyBinding" "nodevouch-join-marks" }}
{{- end }}

{{- if $guards }}
---
# An administrator can still approve a request by hand.
{{ include "nodevouch.policyOnRequests" (list . "nodevouch-join-guard" "UPDATE" "certificatesigningrequests/approval") }}
  matchConditions:
    - name: is-kube-controller-manager
      expression: >-
        request.userInfo.?username.orValue('')
        in ['system:serviceaccount:kube-system:certificate-controller', 'system:kube-controller-manager']
    - name: is-for-a-kubelet
      expression: oldObject.spec.signerName == '{{ $kubelets }}'
  validations:
    - message: nodevouch has not cleared this request; see `kubectl nodevouch doctor`
      reason: Forbidden
      expression: oldObject.metadata.?annotations[?'nodevouch.io/cleared'].orValue('') == dyn(oldObject.metadata).uid
---
{{ include "nodevouch.policyBinding" "nodevouch-join-guard" }}
{{- end }}

{{- if $joins }}
{{- $selector := .Values.controller.nodeSelector | default (dict) }}
{{- $isOurs := eq (toString (get $selector "nodevouch.node-restriction.kubernetes.io/control-plane")) "true" }}
{{- if not (or $isOurs (hasKey $selector "node-role.kubernetes.io/control-plane") (hasKey $selector "node-role.kubernetes.io/master")) }}
{{- fail "with join.enabled, the controller's token can approve any kubelet's identity. So controller.nodeSelector must select control planes by a protected label, such as node-role.kubernetes.io/control-plane: \"\"" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodevouch-join
  {{- include "nodevouch.labels" . | nindent 2 }}
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodevouch-join
  {{- include "nodevouch.labels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodevouch-join}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:nodevouch"}
{{- end }}
