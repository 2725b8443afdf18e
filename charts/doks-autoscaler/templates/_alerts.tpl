{{/* The rules live in a file of their own, where Prometheus's templates need no escaping from Helm's. */}}
{{- define "doks-autoscaler.alerts" -}}
{{- .Files.Get "alerts.yaml" | replace "__NAMESPACE__" .Release.Namespace | replace "__STALE_SECONDS__" (toJson .Values.metrics.alerts.staleAfterSeconds) | trim -}}
{{- end }}
