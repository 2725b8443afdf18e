{{- if not .Values.token.existingSecret }}
apiVersion: v1
kind: Secret
{{ include "doks-autoscaler.metadata" (dict "root" .) }}
data:
  token: {{ .Values.token.value | b64enc | quote }}
{{- end }}
