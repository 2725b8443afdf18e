{{- if not .Values.existingConfigMap.name }}
apiVersion: v1
kind: ConfigMap
{{ include "doks-autoscaler.metadata" (dict "root" .) }}
  annotations:
    # Tells the pods a change by Helm, which rolls them itself, from an edit by hand.
    checksum/config: {{ include "doks-autoscaler.cloudConfig" . | sha256sum | quote }}
data:
  cloud-config.yaml: |
    {{- include "doks-autoscaler.cloudConfig" . | nindent 4 }}
{{- end }}
