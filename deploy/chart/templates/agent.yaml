{{- with .Values.agent }}
{{- if and (not .hostAccess) (or .mountBoot .mountModules .localFactsDir (and .tpm.enabled .tpm.privileged)) }}
{{- fail "agent.mountBoot, agent.mountModules, agent.localFactsDir and agent.tpm.privileged reach into the host, so they need agent.hostAccess" }}
{{- end }}
{{- if and $.Values.measuredBoot.enabled .enabled (not (and .tpm.enabled .hostAccess)) }}
{{- fail "with measuredBoot.enabled, the agent reads the firmware's log in the host's /sys and quotes with its TPM, so it needs agent.tpm.enabled and agent.hostAccess" }}
{{- end }}
{{- if and .enabled .tpm.enabled .tpm.nodeSelector }}
{{ include "nodevouch.daemonSet" (list $ "agent" false .tpm.nodeSelector) }}
---
{{ include "nodevouch.daemonSet" (list $ "agent-tpm" true (dict)) }}
{{- else if .enabled -}}
{{ include "nodevouch.daemonSet" (list $ "agent" .tpm.enabled (dict)) }}
{{- end }}
{{- end }}
