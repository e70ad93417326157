# Every verified node that is no control plane shows as a worker in `kubectl get nodes`.
apiVersion: nodevouch.io/v1
kind: NodeLabelRule
metadata: {name: worker}
spec:
  match:
    - {field: verified, operator: In, values: ["true"]}
    - {field: control-plane, operator: In, values: ["false"]}
  labels:
    node-role.kubernetes.io/worker: ""
