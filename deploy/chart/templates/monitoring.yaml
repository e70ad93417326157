{{- define "nodevouch.monitoring.metadata" -}}
metadata:
  name: nodevouch
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml (merge (dict "app.kubernetes.io/name" "nodevouch") .Values.serviceMonitor.labels) | nindent 4 }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "nodevouch.monitoring.metadata" . }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodevouch
  endpoints:
    - port: admin
      interval: {{ .Values.serviceMonitor.interval | quote }}
      # Keeps our "node" label, which is the reporting node and not the controller's.
      honorLabels: true
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "nodevouch.monitoring.metadata" . }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
