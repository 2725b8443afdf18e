{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "doks-autoscaler.metadata" (dict "root" .) }}
spec:
  # Neither a lone replica nor a broken one may hold up a drain or a cluster upgrade.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "doks-autoscaler.selector" . | nindent 6 }}
{{- end }}
