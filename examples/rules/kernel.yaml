# The kernel's series, such as 6.12, on nodes that run 5.10 or later.
apiVersion: nodevouch.io/v1
kind: NodeLabelRule
metadata: {name: kernel}
spec:
  match:
    - {fact: kernel.version, operator: Ge, values: ["5.10"]}
  labels:
    example.com/kernel: "${fact:kernel.major}.${fact:kernel.minor}"
