# Either NVMe, or a solid-state disk on a machine that is not virtual. The label stays if this rule is deleted.
apiVersion: nodevouch.io/v1
kind: NodeLabelRule
metadata: {name: fast-storage}
spec:
  matchAny:
    - {fact: storage.nvme, operator: Exists}
    - match:
        - {fact: storage.nonrotational, operator: Exists}
        - {fact: system.virtualization, operator: In, values: [none]}
  labels:
    example.com/fast-storage: "true"
  deletionPolicy: Orphan
