{{/*
The agent's affinity, as a JSON object. It keeps the agent off the nodes that can run none, and off those that have all
of some labels. Takes the agent's values and those labels.
*/}}
{{- define "nodevouch.agentAffinity" -}}
{{- $affinity := deepCopy (index . 0).affinity -}}
{{- $real := list (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet")) (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate")) -}}
{{- $ours := list -}}
{{- range $key, $value := index . 1 -}}
  {{- $ours = append $ours (append $real (dict "key" $key "operator" "NotIn" "values" (list (toString $value)))) -}}
{{- end -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $terms := list -}}
{{- /* Terms are ORed, so each of the user's is joined with each of ours. */ -}}
{{- range $theirs := dig "nodeAffinity" $required "nodeSelectorTerms" (list (dict)) $affinity -}}
  {{- range $ours | default (list $real) -}}
    {{- $terms = append $terms (set (deepCopy $theirs) "matchExpressions" (concat ($theirs.matchExpressions | default (list)) .)) -}}
  {{- end -}}
{{- end -}}
{{- toJson (set $affinity "nodeAffinity" (set ($affinity.nodeAffinity | default (dict)) $required (dict "nodeSelectorTerms" $terms))) -}}
{{- end }}

{{/* The host's folders that the agent mounts besides /sys, as a JSON list. Takes the root. */}}
{{- define "nodevouch.hostFolders" -}}
{{- $nfd := ternary .Values.nfd.mounts (dict) .Values.nfd.enabled -}}
{{- $local := .Values.agent.localFactsDir | default (and $nfd.featureFiles "/etc/kubernetes/node-feature-discovery/features.d") -}}
{{- list
  (and (or .Values.agent.mountBoot $nfd.boot) (dict "name" "boot" "path" "/boot"))
  (and (or .Values.agent.mountModules $nfd.modules) (dict "name" "modules" "path" "/lib/modules"))
  (and $nfd.usrSrc (dict "name" "usr-src" "path" "/usr/src"))
  (and $nfd.usrLib (dict "name" "usr-lib" "path" "/usr/lib"))
  (and $local (dict "name" "local" "path" $local "inside" "/etc/nodevouch/features.d"))
  | compact | toJson -}}
{{- end }}

{{/* Takes the root, the component's name, whether it has a TPM, and the labels of the nodes to keep off. */}}
{{- define "nodevouch.daemonSet" -}}
{{- $root := index . 0 -}}
{{- $component := index . 1 -}}
{{- $tpm := and (index . 2) $root.Values.agent.tpm -}}
{{- $values := deepCopy $root.Values.agent -}}
{{- $affinity := include "nodevouch.agentAffinity" (list $values (index . 3)) | fromJson -}}
{{- $folders := include "nodevouch.hostFolders" $root | fromJsonArray -}}
{{- with $tpm -}}
  {{- $_ := set $values "nodeSelector" (merge (deepCopy .nodeSelector) ($values.nodeSelector | default (dict))) -}}
  {{- $_ := set $values "resources" (merge (dict "limits" (deepCopy .resources)) ($values.resources | default (dict))) -}}
{{- end -}}
{{- with $values -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodevouch-{{ $component }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodevouch.selector" $component | nindent 6 }}
  updateStrategy:
    {{- toYaml .updateStrategy | nindent 4 }}
  template:
    {{- include "nodevouch.podMetadata" (list $root $component .) | nindent 4 }}
    spec:
      {{- include "nodevouch.podSpec" (list $root "agent" .) | nindent 6 }}
        {{- if and $tpm $tpm.group }}
        supplementalGroups: [{{ int $tpm.group }}]
        {{- end }}
      automountServiceAccountToken: false
      # This gives the agent NODEVOUCH_SERVICE_HOST, by which it reports while cluster DNS is down.
      enableServiceLinks: true
      {{- if .hostAccess }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      terminationGracePeriodSeconds: 5
      {{- with .tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- toYaml $affinity | nindent 8 }}
      containers:
        - name: agent
          {{- include "nodevouch.image" $root | nindent 10 }}
          command: [/nodevouch-agent]
          args:
            - --controller-url=https://nodevouch.{{ $root.Release.Namespace }}.svc
            - --ca-file=/credentials/ca.crt
            - --token-file=/credentials/token
            - --health-file=/health/state
            - --host-root=/host
            - --log-format={{ $root.Values.logFormat }}
            - --log-level={{ $root.Values.logLevel }}
            {{- if not .hostAccess }}
            - --no-hostname
            {{- end }}
            {{- with $tpm }}
            - {{ printf "--tpm=%s" .device | quote }}
            {{- if .passwordSecret }}
            - --tpm-password-file=/credentials/tpm-password
            {{- end }}
            {{- end }}
            {{- range .extraArgs }}
            - {{ . | quote }}
            {{- end }}
          readinessProbe:
            exec:
              command: [/nodevouch-agent, --health-file=/health/state, --probe=ready]
            periodSeconds: 15
            timeoutSeconds: 5
          livenessProbe:
            exec:
              command: [/nodevouch-agent, --health-file=/health/state, --probe=alive]
            periodSeconds: 60
            timeoutSeconds: 10
          resources:
            {{- toYaml .resources | nindent 12 }}
          {{- if and $tpm $tpm.privileged }}
          # A privileged container has the host's devices, so it starts on a host with no TPM too.
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
            {{- if not $tpm.group }}
            runAsNonRoot: false
            runAsUser: 0
            {{- end }}
          {{- else }}
          {{- include "nodevouch.containerSecurity" . | nindent 10 }}
          {{- end }}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
            - {name: health, mountPath: /health}
            {{- if .hostAccess }}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: os-release, mountPath: /host/etc/os-release, readOnly: true}
            {{- range $folders }}
            - {name: {{ .name }}, mountPath: /host{{ .inside | default .path }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: credentials
          projected:
            sources:
              # The shortest life that Kubernetes allows.
              - serviceAccountToken: {path: token, audience: nodevouch, expirationSeconds: 600}
              - configMap:
                  name: nodevouch-ca
                  items:
                    - {key: ca.crt, path: ca.crt}
              {{- with and $tpm $tpm.passwordSecret }}
              - secret:
                  name: {{ . | quote }}
                  items:
                    - {key: password, path: tpm-password}
              {{- end }}
        - name: health
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- if .hostAccess }}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: os-release
          hostPath: {path: /etc/os-release, type: File}
        {{- range $folders }}
        - name: {{ .name }}
          hostPath: {path: {{ .path | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
