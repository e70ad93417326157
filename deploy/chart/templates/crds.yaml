{{- /* Not in crds/, which Helm never upgrades. Kept, since deleting a CRD deletes its objects. */ -}}
{{- if .Values.installCRDs }}
{{- range splitList "---\n" (.Files.Get "files/crds.yaml") | compact }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
