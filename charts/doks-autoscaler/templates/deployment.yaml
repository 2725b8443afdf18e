apiVersion: apps/v1
kind: Deployment
{{ include "doks-autoscaler.metadata" (dict "root" . "annotations" .Values.deploymentAnnotations) }}
spec:
  {{- /* A dry run has no lease, so a second replica would record everything again. */}}
  replicas: {{ .Values.dryRun | default false | ternary (min .Values.replicas 1) .Values.replicas }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- with .Values.updateStrategy }}
  strategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "doks-autoscaler.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "doks-autoscaler.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := print (include "doks-autoscaler.cloudConfig" .) .Values.token.value | sha256sum }}
        {{- $annotations := merge (dict "checksum/config" $checksum) .Values.podAnnotations }}
        {{- /* A dry run keeps no node from the managed autoscaler, and preempts no pod. */}}
        {{- if .Values.dryRun }}
        {{- $annotations = omit $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict" }}
        {{- end }}
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "doks-autoscaler.accountName" (dict "root" . "suffix" "") }}
      {{- with and (not .Values.dryRun) .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      # Long enough for a write to DigitalOcean to finish after the autoscaler has exited.
      terminationGracePeriodSeconds: 60
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "doks-autoscaler.selector" . | nindent 20 }}
        {{- end }}
      {{- include "doks-autoscaler.pod" . | nindent 6 }}
      containers:
        - name: autoscaler
          command: [/cluster-autoscaler]
          args:
            - --cloud-config=/etc/doks-autoscaler/config/cloud-config.yaml
            - --namespace={{ .Release.Namespace }}
            - --expander={{ .Values.autoscaler.expander }}
            {{- /* A tag of the user's own may hold another autoscaler than autoscaler.version names. */}}
            - --autoscaler-version={{ regexFind "^v?1\\.[3-9][0-9]\\.[0-9]+" .Values.image.tag | default .Values.autoscaler.version | trimPrefix "v" }}
            - --address=:8085
            - --metrics-address=:8086
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if not (.Values.consolidation).surge }}
            - --surge=false
            {{- end }}
            {{- if .Values.rollout.enabled }}
            - --rollout-deployment={{ include "doks-autoscaler.fullname" . }}
            {{- end }}
            {{- with include "doks-autoscaler.flags" .Values.autoscaler.extraArgs | trim }}
            {{- . | nindent 12 }}
            {{- end }}
          ports:
            - name: autoscaler
              containerPort: 8085
            - name: provider
              containerPort: 8086
          # The autoscaler starts once the pools are loaded. A restart would not end an API outage, so wait a day.
          {{- $alive := .Values.dryRun | default false | ternary (dict "path" "/healthz" "port" "provider") (dict "path" "/health-check" "port" "autoscaler") }}
          startupProbe:
            httpGet:
              {{- toYaml $alive | nindent 14 }}
            periodSeconds: 5
            failureThreshold: 17280
          # This fails when the loop is stuck, whichever half is the cause.
          livenessProbe:
            httpGet:
              {{- toYaml $alive | nindent 14 }}
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: provider
            timeoutSeconds: 5
          {{- include "doks-autoscaler.container" . | nindent 10 }}
