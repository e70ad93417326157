{{- with .Values.nfd }}
{{- if and .compare (not .enabled) }}
{{- fail "nfd.compare needs nfd.enabled" }}
{{- end }}
{{- /* Helm refuses to install an object that exists, and NFD's own chart may have installed these. */ -}}
{{- range $kind := list "NodeFeature" "NodeFeatureRule" }}
{{- if and $.Values.nfd.enabled $.Values.nfd.installCRD (not ($.Capabilities.APIVersions.Has (print "nfd.k8s-sigs.io/v1alpha1/" $kind))) }}
{{- $crd := $.Files.Get (printf "files/%s.yaml" (lower $kind)) | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" "argocd.argoproj.io/compare-options" "IgnoreExtraneous") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- if and .enabled .config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodevouch-nfd
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "nodevouch.labels" . | nindent 2 }}
data:
  nfd-worker.conf: {{ toYaml .config | quote }}
{{- end }}
{{- end }}
