{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nodevouch-controller
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "nodevouch.selector" "controller" | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8443}]
      from: {{ toJson .httpsFrom }}
    - ports: [{port: 8080}]
      from: {{ toJson .adminFrom }}
  egress:
    - ports:
        {{- range .apiServerPorts }}
        - port: {{ int . }}
        {{- end }}
{{- end }}
{{- end }}
