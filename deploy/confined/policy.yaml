# Made by `cargo xtask generate`. Do not edit.
---
# What the controller's token can change on a Node. It applies to no other user.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodevouch-controller
  labels:
    app.kubernetes.io/name: nodevouch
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
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:nodevouch:nodevouch-controller'
  # A kubelet can put 50,000 labels or 20,000 taints on its Node. The API server gives up on an expression that takes
  # too many steps, and the Node would then keep its labels. So each check first tests whether anything has changed,
  # and no loop is longer than 4000 steps.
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
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?generateName == oldObject.metadata.?generateName
    - message: nodevouch may change nothing in a Node's spec but taints and the cordon
      reason: Forbidden
      expression: >-
        dyn(object.spec).all(f, f in ['taints', 'unschedulable'] || (f in dyn(oldObject.spec) && dyn(object.spec)[f] == dyn(oldObject.spec)[f]))
        && dyn(oldObject.spec).all(f, f in ['taints', 'unschedulable'] || f in dyn(object.spec))
    - message: nodevouch may neither cordon nor uncordon a Node
      reason: Forbidden
      expression: >-
        object.spec.?unschedulable.orValue(false) == oldObject.spec.?unschedulable.orValue(false)
    - message: nodevouch may not change a label that marks a role, that classification reads, or that the kubelet manages
      reason: Forbidden
      expression: >-
        ["alpha.service-controller.kubernetes.io/exclude-balancer","beta.kubernetes.io/arch","beta.kubernetes.io/instance-type","beta.kubernetes.io/os","cke.cybozu.com/master","eks.amazonaws.com/compute-type","failure-domain.beta.kubernetes.io/region","failure-domain.beta.kubernetes.io/zone","ibm-cloud.kubernetes.io/iaas-provider","ibm-cloud.kubernetes.io/worker-pool-name","kops.k8s.io/kops-controller-pki","kubeadm.alpha.kubernetes.io/role","kubernetes.azure.com/role","kubernetes.io/arch","kubernetes.io/hostname","kubernetes.io/os","kubernetes.io/role","master","minikube.k8s.io/primary","node-role.kubernetes.io/api-server","node-role.kubernetes.io/arbiter","node-role.kubernetes.io/control-plane","node-role.kubernetes.io/controlplane","node-role.kubernetes.io/etcd","node-role.kubernetes.io/master","node.k0sproject.io/role","node.kubernetes.io/controller","node.kubernetes.io/exclude-from-external-load-balancers","node.kubernetes.io/instance-type","node.kubernetes.io/master","node.kubernetes.io/microk8s-controlplane","node.kubernetes.io/role","node.kubernetes.io/windows-build","role","topology.kubernetes.io/region","topology.kubernetes.io/zone","type"].all(k, variables.labels[?k] == variables.oldLabels[?k])
    - message: nodevouch may change only the annotations in writable.annotations
      reason: Forbidden
      expression: >-
        variables.annotations == variables.oldAnnotations
        || (size(variables.annotations) <= 4000
        && variables.annotations.all(k, variables.annotations[?k] == variables.oldAnnotations[?k]
        || ((false) && (!k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/') || k.matches('^([^/]*[.])?feature[.]node[.]kubernetes[.]io/')))))
    - message: nodevouch may change only the annotations in writable.annotations
      reason: Forbidden
      expression: >-
        variables.annotations == variables.oldAnnotations
        || (size(variables.oldAnnotations) <= 4000
        && variables.oldAnnotations.all(k, variables.annotations[?k] == variables.oldAnnotations[?k]
        || ((false) && (!k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/') || k.matches('^([^/]*[.])?feature[.]node[.]kubernetes[.]io/')))))
    - message: nodevouch may remove the startup taint, and change only the taints in writable.taints
      reason: Forbidden
      expression: >-
        variables.taints == variables.oldTaints
        || (size(variables.taints) + size(variables.oldTaints) <= 1000
        && variables.taints.filter(t, !([t.key].all(k, k != 'nodevouch.io/unverified' && ((false) && (!k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/') || k.matches('^([^/]*[.])?feature[.]node[.]kubernetes[.]io/')))) && !(t.key in ["cke.cybozu.com/master","com.docker.ucp.manager","node-role.kubernetes.io/api-server","node-role.kubernetes.io/arbiter","node-role.kubernetes.io/control-plane","node-role.kubernetes.io/controller","node-role.kubernetes.io/controlplane","node-role.kubernetes.io/etcd","node-role.kubernetes.io/master","node.alpha.kubernetes.io/ismaster","node.kubernetes.io/master"]) && !(t.key + '=' + t.?value.orValue('') in ["dedicated=master","node.alpha.kubernetes.io/role=master","node.kubernetes.io/role=master"])))
        in [variables.oldTaints.filter(t, !([t.key].all(k, k != 'nodevouch.io/unverified' && ((false) && (!k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/') || k.matches('^([^/]*[.])?feature[.]node[.]kubernetes[.]io/')))) && !(t.key in ["cke.cybozu.com/master","com.docker.ucp.manager","node-role.kubernetes.io/api-server","node-role.kubernetes.io/arbiter","node-role.kubernetes.io/control-plane","node-role.kubernetes.io/controller","node-role.kubernetes.io/controlplane","node-role.kubernetes.io/etcd","node-role.kubernetes.io/master","node.alpha.kubernetes.io/ismaster","node.kubernetes.io/master"]) && !(t.key + '=' + t.?value.orValue('') in ["dedicated=master","node.alpha.kubernetes.io/role=master","node.kubernetes.io/role=master"]))),
        variables.oldTaints.filter(t, t.key != 'nodevouch.io/unverified' && !([t.key].all(k, k != 'nodevouch.io/unverified' && ((false) && (!k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/') || k.matches('^([^/]*[.])?feature[.]node[.]kubernetes[.]io/')))) && !(t.key in ["cke.cybozu.com/master","com.docker.ucp.manager","node-role.kubernetes.io/api-server","node-role.kubernetes.io/arbiter","node-role.kubernetes.io/control-plane","node-role.kubernetes.io/controller","node-role.kubernetes.io/controlplane","node-role.kubernetes.io/etcd","node-role.kubernetes.io/master","node.alpha.kubernetes.io/ismaster","node.kubernetes.io/master"]) && !(t.key + '=' + t.?value.orValue('') in ["dedicated=master","node.alpha.kubernetes.io/role=master","node.kubernetes.io/role=master"])))])
    - message: nodevouch may change nothing in a Node's status but extended resources
      reason: Forbidden
      expression: >-
        request.?subResource.orValue('') != 'status'
        || (dyn(object.status).all(f, f in ['capacity', 'allocatable'] || (f in dyn(oldObject.status) && dyn(object.status)[f] == dyn(oldObject.status)[f]))
        && dyn(oldObject.status).all(f, f in ['capacity', 'allocatable'] || f in dyn(object.status)))
    - message: nodevouch may change only the extended resources in writable.resources
      reason: Forbidden
      expression: >-
        [dyn(object.status).?capacity.orValue({})].all(now, [dyn(oldObject.status).?capacity.orValue({})].all(old,
        now == old || [now, old].all(side, size(side) <= 4000 && side.all(k, now[?k] == old[?k]
        || (k.contains('/') && ((false) && (!k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/') || k.matches('^([^/]*[.])?feature[.]node[.]kubernetes[.]io/'))))))))
    - message: nodevouch may change only the extended resources in writable.resources
      reason: Forbidden
      expression: >-
        [dyn(object.status).?allocatable.orValue({})].all(now, [dyn(oldObject.status).?allocatable.orValue({})].all(old,
        now == old || [now, old].all(side, size(side) <= 4000 && side.all(k, now[?k] == old[?k]
        || (k.contains('/') && ((false) && (!k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/') || k.matches('^([^/]*[.])?feature[.]node[.]kubernetes[.]io/'))))))))
---
# Kubernetes fills a Secret of the right type with a lasting token for any account in its namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodevouch-secrets
  labels:
    app.kubernetes.io/name: nodevouch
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
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:nodevouch:nodevouch-controller'
  validations:
    - message: nodevouch may write only its own two Secrets, with the type Opaque
      reason: Forbidden
      expression: >-
        object.metadata.?name.orValue('') in ['nodevouch-ca', 'nodevouch-attestation']
        && object.?type.orValue('Opaque') == 'Opaque'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodevouch-controller
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  policyName: nodevouch-controller
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodevouch-secrets
  labels:
    app.kubernetes.io/name: nodevouch
spec:
  policyName: nodevouch-secrets
  validationActions: [Deny]
