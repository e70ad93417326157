{{- /* The most labels, annotations, taints or resources that an expression loops over. */ -}}
{{- $most := 4000 }}
{{- if and .Values.policy.confine (include "nodevouch.servesPolicies" .) }}
{{- $writes := include "nodevouch.writes" . | fromJson }}
{{- $reserved := .Files.Get "files/reserved.json" | fromJson }}
# What the controller's token can change on a Node. It applies to no other user.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodevouch-controller
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:nodevouch-controller'
  # A kubelet can put 50,000 labels or 20,000 taints on its Node. The API server gives up on an expression that takes
  # too many steps, and the Node would then keep its labels. So each check first tests whether anything has changed,
  # and no loop is longer than {{ $most }} steps.
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
    - name: taints
      expression: object.spec.?taints.orValue([])
    - name: oldTaints
      expression: oldObject.spec.?taints.orValue([])
  validations:
    - message: nodevouch may change no metadata of a Node but labels and annotations
      reason: Forbidden
      expression: >-
        {{- range $index, $field := list "ownerReferences" "finalizers" "generateName" }}
        {{ if $index }}&& {{ end }}object.metadata.?{{ $field }} == oldObject.metadata.?{{ $field }}
        {{- end }}
    - message: nodevouch may change nothing in a Node's spec but taints and the cordon
      reason: Forbidden
      expression: >-
        dyn(object.spec).all(f, f in ['taints', 'unschedulable'] || (f in dyn(oldObject.spec) && dyn(object.spec)[f] == dyn(oldObject.spec)[f]))
        && dyn(oldObject.spec).all(f, f in ['taints', 'unschedulable'] || f in dyn(object.spec))
    - message: {{ ternary "nodevouch may not uncordon a Node" "nodevouch may neither cordon nor uncordon a Node" (eq (toString $writes.cordons) "true") }}
      reason: Forbidden
      expression: >-
        object.spec.?unschedulable.orValue(false) == oldObject.spec.?unschedulable.orValue(false)
        {{- if eq (toString $writes.cordons) "true" }}
        || object.spec.?unschedulable.orValue(false)
        {{- end }}
    - message: nodevouch may not change a label that marks a role, that classification reads, or that the kubelet manages
      reason: Forbidden
      expression: >-
        {{ toJson $reserved.labels }}.all(k, variables.labels[?k] == variables.oldLabels[?k])
    {{- if not (has "*" $writes.labels) }}
    {{- $isOurs := include "nodevouch.cel.covers" (concat (list "nodevouch.io/*" "facts.nodevouch.io/*" "nodevouch.node-restriction.kubernetes.io/*") $writes.labels) }}
    # A Node that has too many labels to check must still lose ours. The controller cannot bring a Node near that.
    - message: nodevouch may not add labels to a Node that has over {{ div $most 2 }}
      reason: Forbidden
      expression: >-
        size(variables.labels) <= {{ div $most 2 }}
        || size(variables.labels) <= size(variables.oldLabels)
        || size(variables.oldLabels) > {{ $most }}
    {{- range list "labels" "oldLabels" }}
    - message: nodevouch may change only its own labels and those in writable.labels
      reason: Forbidden
      expression: >-
        variables.labels == variables.oldLabels
        || size(variables.oldLabels) > {{ $most }}
        || (size(variables.{{ . }}) <= {{ $most }}
        && variables.{{ . }}.all(k, variables.labels[?k] == variables.oldLabels[?k] || {{ $isOurs }}))
    {{- end }}
    {{- end }}
    {{- range list "annotations" "oldAnnotations" }}
    - message: nodevouch may change only the annotations in writable.annotations
      reason: Forbidden
      expression: >-
        variables.annotations == variables.oldAnnotations
        || (size(variables.{{ . }}) <= {{ $most }}
        && variables.{{ . }}.all(k, variables.annotations[?k] == variables.oldAnnotations[?k]
        || {{ include "nodevouch.cel.coversOutsideKubernetes" $writes.annotations }}))
    {{- end }}
    {{- $isWritable := printf "[t.key].all(k, k != '%s' && %s) && !(t.key in %s) && !(t.key + '=' + t.?value.orValue('') in %s)" $writes.startupTaint (include "nodevouch.cel.coversOutsideKubernetes" $writes.taints) (toJson $reserved.taintKeys) (toJson $reserved.taintPairs) }}
    - message: nodevouch may remove the startup taint, and change only the taints in writable.taints
      reason: Forbidden
      expression: >-
        variables.taints == variables.oldTaints
        || (size(variables.taints) + size(variables.oldTaints) <= {{ div $most 4 }}
        && variables.taints.filter(t, !({{ $isWritable }}))
        in [variables.oldTaints.filter(t, !({{ $isWritable }})),
        variables.oldTaints.filter(t, t.key != '{{ $writes.startupTaint }}' && !({{ $isWritable }}))])
    - message: nodevouch may change nothing in a Node's status but extended resources
      reason: Forbidden
      expression: >-
        request.?subResource.orValue('') != 'status'
        || (dyn(object.status).all(f, f in ['capacity', 'allocatable'] || (f in dyn(oldObject.status) && dyn(object.status)[f] == dyn(oldObject.status)[f]))
        && dyn(oldObject.status).all(f, f in ['capacity', 'allocatable'] || f in dyn(object.status)))
    {{- range $field := list "capacity" "allocatable" }}
    - message: nodevouch may change only the extended resources in writable.resources
      reason: Forbidden
      expression: >-
        [dyn(object.status).?{{ $field }}.orValue({})].all(now, [dyn(oldObject.status).?{{ $field }}.orValue({})].all(old,
        now == old || [now, old].all(side, size(side) <= {{ $most }} && side.all(k, now[?k] == old[?k]
        || (k.contains('/') && {{ include "nodevouch.cel.coversOutsideKubernetes" $writes.resources }})))))
    {{- end }}
---
{{ include "nodevouch.policyBinding" "nodevouch-controller" }}
---
# Kubernetes fills a Secret of the right type with a lasting token for any account in its namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodevouch-secrets
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [secrets]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:nodevouch-controller'
  validations:
    - message: nodevouch may write only its own two Secrets, with the type Opaque
      reason: Forbidden
      expression: >-
        object.metadata.?name.orValue('') in ['nodevouch-ca', 'nodevouch-attestation']
        && object.?type.orValue('Opaque') == 'Opaque'
---
{{ include "nodevouch.policyBinding" "nodevouch-secrets" }}
{{- end }}
{{- if and .Values.policy.reserveLabels (include "nodevouch.servesPolicies" .) }}
---
# NodeRestriction leaves these two prefixes open to kubelets. Without this policy, the controller undoes their changes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodevouch-reserved-labels
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: is-a-kubelet
      expression: request.userInfo.?groups.orValue([]).exists(group, group == 'system:nodes')
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
  validations:
    - message: a kubelet may not change labels under nodevouch.io/ or facts.nodevouch.io/
      reason: Forbidden
      expression: >-
        variables.labels == variables.oldLabels
        || [variables.labels, variables.oldLabels].all(side, size(side) <= {{ $most }} && side.all(k,
        !{{ include "nodevouch.cel.covers" (list "nodevouch.io/*" "facts.nodevouch.io/*") }} || variables.labels[?k] == variables.oldLabels[?k]))
---
{{ include "nodevouch.policyBinding" "nodevouch-reserved-labels" }}
{{- end }}
{{- if and .Values.policy.bindNodeFeatures (include "nodevouch.servesPolicies" .) }}
---
# Whoever may write a NodeFeature can label any Node. With this policy, a pod can label only the Node that it runs on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodevouch-node-features
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nfd.k8s-sigs.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [nodefeatures]
  matchConditions:
    # A pod can also use a token that is not bound to it.
    - name: is-a-service-account
      expression: "request.userInfo.username.startsWith('system:serviceaccount:')"
    {{- $exempt := list }}
    {{- range concat (list "kube-system/generic-garbage-collector" "kube-system/namespace-controller") .Values.policy.nodeFeatureWriters }}
    {{- if not (regexMatch "^[-a-z0-9]+/[-.a-z0-9]+$" .) }}
    {{- fail (printf "policy.nodeFeatureWriters: %q is not NAMESPACE/NAME of a service account" .) }}
    {{- end }}
    {{- $exempt = append $exempt (print "system:serviceaccount:" (replace "/" ":" .)) }}
    {{- end }}
    - name: is-not-exempt
      expression: {{ printf "!(request.userInfo.username in %s)" (toJson $exempt) | quote }}
  validations:
    - message: a pod may write only the NodeFeatures of the Node that it runs on
      reason: Forbidden
      expression: >-
        [object, oldObject].all(side, side == null
        || side.metadata.?labels[?'nfd.node.kubernetes.io/node-name'].orValue('')
        in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]))
---
{{ include "nodevouch.policyBinding" "nodevouch-node-features" }}
{{- end }}
