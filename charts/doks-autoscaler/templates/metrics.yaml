{{- if .Values.metrics.enabled }}
{{- $name := include "doks-autoscaler.fullname" . }}
{{- $metadata := include "doks-autoscaler.metadata" (dict "root" . "labels" .Values.metrics.labels) }}
{{- $monitored := include "doks-autoscaler.metadata" (dict "root" . "labels" .Values.metrics.labels "namespace" .Values.metrics.serviceMonitor.namespace) }}
{{- $ports := dict "autoscaler" 8085 "provider" 8086 }}
{{- if .Values.dryRun }}
{{- $ports = omit $ports "autoscaler" }}
{{- end }}
apiVersion: v1
kind: Service
{{ $metadata }}
spec:
  # DNS then lists every replica, also one that is still waiting for the API.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "doks-autoscaler.selector" . | nindent 4 }}
  ports:
    {{- range $port, $number := $ports }}
    - name: {{ $port }}
      port: {{ $number }}
      targetPort: {{ $port }}
    {{- end }}
---
{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ $monitored }}
spec:
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels:
      {{- include "doks-autoscaler.selector" . | nindent 6 }}
  endpoints:
    {{- range $port, $_ := $ports }}
    - port: {{ $port }}
      interval: {{ $.Values.metrics.interval }}
    {{- end }}
{{- if .Values.metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ $monitored }}
spec:
  {{- include "doks-autoscaler.alerts" . | nindent 2 }}
{{- end }}
{{- else }}
apiVersion: v1
kind: ConfigMap
{{ include "doks-autoscaler.metadata" (dict "root" . "suffix" "-prometheus" "labels" .Values.metrics.labels) }}
data:
  scrape.yaml: |
    scrape_configs:
      - job_name: {{ $name }}
        scrape_interval: {{ .Values.metrics.interval }}
        dns_sd_configs:
          {{- range $ports }}
          - names: [{{ $name }}.{{ $.Release.Namespace }}.svc.cluster.local]
            type: A
            port: {{ . }}
          {{- end }}
        relabel_configs:
          - target_label: namespace
            replacement: {{ .Release.Namespace | quote }}
  {{- if .Values.metrics.alerts.enabled }}
  rules.yaml: |
    {{- include "doks-autoscaler.alerts" . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
