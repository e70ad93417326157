# Made by `cargo xtask generate`. Do not edit.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodevouch-client-requests
  labels:
    app.kubernetes.io/name: nodevouch
rules:
  # To mark a request as cleared or refused, or to reply to it. Its spec cannot be changed.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodevouch-client-requests
  labels:
    app.kubernetes.io/name: nodevouch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodevouch-client-requests
subjects:
  - kind: ServiceAccount
    name: nodevouch-controller
    namespace: "nodevouch"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodevouch-join-marks
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [certificates.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [certificatesigningrequests, certificatesigningrequests/approval, certificatesigningrequests/status]
  matchConditions:
    - name: is-not-the-controller
      expression: request.userInfo.?username.orValue('') != 'system:serviceaccount:nodevouch:nodevouch-controller'
  validations:
    - message: only nodevouch's controller may set the annotations nodevouch.io/cleared, nodevouch.io/refused and nodevouch.io/reply
      reason: Forbidden
      expression: >-
        ['nodevouch.io/cleared', 'nodevouch.io/refused', 'nodevouch.io/reply'].all(k,
        oldObject == null ? !object.metadata.?annotations[?k].hasValue()
        : object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])
    - message: the join token may send only small requests, for the signers nodevouch.io/join and kubernetes.io/kube-apiserver-client-kubelet
      reason: Forbidden
      expression: >-
        !('system:bootstrappers:nodevouch' in request.userInfo.?groups.orValue([]))
        || (object.spec.signerName in ['nodevouch.io/join', 'kubernetes.io/kube-apiserver-client-kubelet']
        && size(object.spec.request) <= 8192 && size(object.metadata.name) <= 253 && size(object.metadata.?generateName.orValue('')) <= 253
        && !has(object.metadata.labels) && !has(object.metadata.finalizers) && !has(dyn(object.metadata).ownerReferences)
        && object.metadata.?annotations.orValue({}).all(k, k in ['nodevouch.io/keys', 'nodevouch.io/proof', 'nodevouch.io/hostname']
        && size(object.metadata.annotations[k]) <= (k == 'nodevouch.io/keys' ? 12288 : 1024)))
---
# An administrator can still approve a request by hand.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodevouch-join-guard
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [certificates.k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [certificatesigningrequests/approval]
  matchConditions:
    - name: is-kube-controller-manager
      expression: >-
        request.userInfo.?username.orValue('')
        in ['system:serviceaccount:kube-system:certificate-controller', 'system:kube-controller-manager']
    - name: is-for-a-kubelet
      expression: oldObject.spec.signerName == 'kubernetes.io/kube-apiserver-client-kubelet'
  validations:
    - message: nodevouch has not cleared this request; see `kubectl nodevouch doctor`
      reason: Forbidden
      expression: oldObject.metadata.?annotations[?'nodevouch.io/cleared'].orValue('') == dyn(oldObject.metadata).uid
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodevouch-join-marks
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  policyName: nodevouch-join-marks
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodevouch-join-guard
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  policyName: nodevouch-join-guard
  validationActions: [Deny]
