{{- if .Values.tls.certManager.enabled }}
{{- $ip := "^[0-9.]+$|:" -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: nodevouch
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  secretName: nodevouch-tls
  usages: [digital signature, key encipherment, server auth]
  issuerRef:
    {{- $_ := required "tls.certManager.issuerRef.name is needed" .Values.tls.certManager.issuerRef.name }}
    {{- toYaml .Values.tls.certManager.issuerRef | nindent 4 }}
  dnsNames:
    - nodevouch.{{ .Release.Namespace }}.svc
    {{- $addresses := list }}
    {{- range .Values.tls.extraNames }}
    {{- if regexMatch $ip . }}
    {{- $addresses = append $addresses . }}
    {{- else }}
    - {{ . | quote }}
    {{- end }}
    {{- end }}
  ipAddresses: {{ toJson $addresses }}
{{- end }}
