# The confined manifests, with the guard on kubelets' client certificates. docs/joining.md describes it. To turn the
# guard off, delete join.yaml's objects first: while they are there without the flag, no kubelet can join or renew.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../confined
  - join.yaml
patches:
  - target: {kind: Deployment, name: nodevouch-controller}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --join-guard}
