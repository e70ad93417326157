# Workers with an NVIDIA display or 3D controller. A node can lie about its devices and cannot set a role label
# itself, so this needs trustNodeClaims.
apiVersion: nodevouch.io/v1
kind: NodeLabelRule
metadata: {name: gpu}
spec:
  match:
    - {field: control-plane, operator: In, values: ["false"]}
  matchAny:
    - {fact: pci.0300_10de, operator: Exists}
    - {fact: pci.0302_10de, operator: Exists}
  labels:
    node-role.kubernetes.io/gpu: ""
  trustNodeClaims: true
