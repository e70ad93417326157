# Made by `cargo xtask generate`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodevouch-controller
  namespace: "nodevouch"
  labels:
    app.kubernetes.io/name: nodevouch
automountServiceAccountToken: true
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodevouch-agent
  namespace: "nodevouch"
  labels:
    app.kubernetes.io/name: nodevouch
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodevouch-controller
  labels:
    app.kubernetes.io/name: nodevouch
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodevouch-reader
  labels:
    app.kubernetes.io/name: nodevouch
rules:
  - apiGroups: [nodevouch.io]
    resources: [nodereports, nodemachines]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nodevouch-ca]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodevouch-controller
  labels:
    app.kubernetes.io/name: nodevouch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodevouch-controller
subjects:
  - kind: ServiceAccount
    name: nodevouch-controller
    namespace: "nodevouch"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodevouch-controller
  namespace: "nodevouch"
  labels:
    app.kubernetes.io/name: nodevouch
rules:
  # The key from which every replica derives the same TPM challenges.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nodevouch-attestation]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nodevouch-ca]
    verbs: [list, watch, update]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodevouch-installation
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: nodevouch
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodevouch-installation]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodevouch-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: nodevouch
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodevouch-controller
  namespace: "nodevouch"
  labels:
    app.kubernetes.io/name: nodevouch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodevouch-controller
subjects:
  - kind: ServiceAccount
    name: nodevouch-controller
    namespace: "nodevouch"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodevouch-installation
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: nodevouch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodevouch-installation
subjects:
  - kind: ServiceAccount
    name: nodevouch-controller
    namespace: "nodevouch"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodevouch-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: nodevouch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodevouch-events
subjects:
  - kind: ServiceAccount
    name: nodevouch-controller
    namespace: "nodevouch"
