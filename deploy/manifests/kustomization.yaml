# All but this file and namespace.yaml are rendered from the chart by `cargo xtask generate`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds.yaml
  - rbac.yaml
  - controller.yaml
  - agent.yaml
# To use your own registry:
# images:
#   - {name: localhost/nodevouch, newName: registry.example.com/nodevouch}
