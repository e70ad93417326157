{{- $controller := list . "controller" .Values.controller }}
{{- $writes := include "nodevouch.writes" . | fromJson }}
{{- $nfdConfig := and .Values.nfd.enabled .Values.nfd.config }}
{{- if $nfdConfig }}
{{- /* The controller reads the file once, so a change must restart it. */ -}}
{{- $values := deepCopy .Values.controller }}
{{- $_ := set $values.podAnnotations "nodevouch.io/nfd-config" (toYaml $nfdConfig | sha256sum) }}
{{- $controller = list . "controller" $values }}
{{- end }}
{{- $tlsSecret := ternary "nodevouch-tls" .Values.tls.existingSecret .Values.tls.certManager.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: nodevouch
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  selector:
    {{- include "nodevouch.selector" "controller" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodevouch-controller
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "nodevouch.selector" "controller" | nindent 6 }}
  template:
    {{- include "nodevouch.podMetadata" $controller | nindent 4 }}
    spec:
      {{- include "nodevouch.podSpec" $controller | nindent 6 }}
      enableServiceLinks: false
      tolerations:
        {{- range list "control-plane" "master" "controlplane" "controller" "api-server" }}
        - {key: node-role.kubernetes.io/{{ . }}, operator: Exists}
        {{- end }}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: {{ $writes.startupTaint | quote }}, operator: Exists}
        # Until a cloud's controller has run, every node of a new cluster has this taint and the startup taint.
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        {{- /* Otherwise a rule's taint could evict the controller, which alone can take that taint off. */}}
        {{- range $writes.taints }}
        {{- if not (hasSuffix "*" .) }}
        - {key: {{ . | quote }}, operator: Exists}
        {{- end }}
        {{- end }}
        {{- if $writes.cordons }}
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        {{- end }}
        {{- with .Values.controller.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      affinity:
        {{- with .Values.controller.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "control-plane" "master" "controlplane" }}
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/{{ . }}, operator: Exists}
            {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "nodevouch.selector" "controller" | nindent 20 }}
        {{- end }}
      # A node that lacks one of these keys gets no score from them. So control planes win even where there is only
      # one: a replica on a worker would add a trusted node, and no availability.
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "node-role.kubernetes.io/control-plane" }}
        - maxSkew: 1
          topologyKey: {{ . }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "nodevouch.selector" "controller" | nindent 14 }}
        {{- end }}
      containers:
        - name: controller
          {{- include "nodevouch.image" . | nindent 10 }}
          command: [/nodevouch-controller]
          args:
            - --shutdown-delay=5s
            - --log-format={{ .Values.logFormat }}
            - --log-level={{ .Values.logLevel }}
            - {{ printf "--fact-labels=%s" (join "," .Values.factLabels) | quote }}
            - --name-label={{ .Values.nameLabel }}
            - {{ printf "--report-grace=%s" .Values.reportGrace | quote }}
            - {{ printf "--startup-taint=%s" .Values.startupTaint | quote }}
            - {{ printf "--rule-removal-delay=%s" .Values.ruleRemovalDelay | quote }}
            {{- range $kind, $patterns := include "nodevouch.writable" . | fromJson }}
            - {{ printf "--writable-%s=%s" $kind (join "," $patterns) | quote }}
            {{- end }}
            - --brake={{ .Values.brake.enabled }}
            - --brake-nodes={{ int .Values.brake.nodes }}
            - --brake-percent={{ int .Values.brake.percent }}
            - {{ printf "--brake-window=%s" .Values.brake.window | quote }}
            {{- if .Values.markUnschedulable }}
            - --mark-unschedulable
            {{- end }}
            {{- if .Values.acceptKubeletCertificates }}
            - --accept-kubelet-certificates
            {{- end }}
            - {{ printf "--silent-after=%s" .Values.silentAfter | quote }}
            {{- if .Values.requireMachines }}
            - --require-machines
            {{- end }}
            {{- if .Values.join.guard }}
            - --join-guard
            {{- end }}
            {{- if .Values.join.enabled }}
            - --join
            {{- end }}
            {{- if .Values.measuredBoot.enabled }}
            - --measured-boot
            {{- end }}
            {{- with .Values.attestationMaxAge | default (and .Values.measuredBoot.enabled "1h") }}
            - {{ printf "--attestation-max-age=%s" . | quote }}
            {{- end }}
            {{- if .Values.servingCertificates.approve }}
            - --approve-serving-certificates
            {{- with .Values.servingCertificates.namePattern }}
            - {{ printf "--serving-name-pattern=%s" . | quote }}
            {{- end }}
            {{- with .Values.servingCertificates.dnsPattern }}
            - {{ printf "--serving-dns-pattern=%s" . | quote }}
            {{- end }}
            {{- with .Values.servingCertificates.excludedRanges }}
            - {{ printf "--serving-excluded-ranges=%s" (join "," .) | quote }}
            {{- end }}
            - {{ printf "--cluster-domain=%s" .Values.servingCertificates.clusterDomain | quote }}
            {{- with .Values.servingCertificates.addressRanges }}
            - {{ printf "--serving-address-ranges=%s" (join "," .) | quote }}
            {{- end }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if .Values.nfd.enabled }}
            - {{ ternary "--nfd-compare" "--nfd" .Values.nfd.compare }}
            {{- end }}
            {{- if and .Values.nfd.enabled .Values.nfd.featureNamespaces }}
            - {{ printf "--nfd-feature-namespaces=%s" (join "," .Values.nfd.featureNamespaces) | quote }}
            {{- end }}
            {{- if $nfdConfig }}
            - --nfd-config=/nfd/nfd-worker.conf
            {{- end }}
            {{- with .Values.hosts.configMap }}
            - {{ printf "--hosts-configmap=%s" . | quote }}
            {{- end }}
            {{- range .Values.hosts.domains }}
            - {{ printf "--hosts-domain=%s" . | quote }}
            {{- end }}
            {{- range .Values.hosts.records }}
            - {{ printf "--hosts-record=%s" . | quote }}
            {{- end }}
            {{- range .Values.tls.extraNames }}
            - {{ printf "--tls-san=%s" . | quote }}
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-cert-file=/tls/tls.crt
            - --tls-key-file=/tls/tls.key
            - --tls-ca-file=/tls/ca.crt
            {{- end }}
            {{- range .Values.controller.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          {{- include "nodevouch.containerSecurity" . | nindent 10 }}
      {{- if or $tlsSecret $nfdConfig }}
          volumeMounts:
            {{- if $tlsSecret }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $nfdConfig }}
            - {name: nfd, mountPath: /nfd, readOnly: true}
            {{- end }}
      volumes:
        {{- with $tlsSecret }}
        - name: tls
          secret: {secretName: {{ . | quote }}}
        {{- end }}
        {{- if $nfdConfig }}
        - name: nfd
          configMap: {name: nodevouch-nfd}
        {{- end }}
      {{- end }}
{{- if and .Values.controller.podDisruptionBudget (gt (int .Values.controller.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodevouch-controller
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodevouch.labels" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "nodevouch.selector" "controller" | nindent 6 }}
{{- end }}
