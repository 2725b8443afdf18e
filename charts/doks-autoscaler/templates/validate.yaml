{{- /* Mistakes that deserve a better message than the schema can give. This file renders nothing. */ -}}
{{- if eq .Release.Namespace "kube-system" }}
{{- fail "DOKS's managed autoscaler holds the lease in kube-system: install with --namespace doks-autoscaler --create-namespace" }}
{{- end }}
{{- $_ := required "image.repository is required: run `make push IMAGE=REGISTRY/doks-autoscaler`, then pass --set image.repository=REGISTRY/doks-autoscaler" .Values.image.repository }}
{{- if semverCompare "<1.35.0-0" .Values.autoscaler.version }}
{{- fail "only Cluster Autoscaler 1.35 and later are supported: run `make push AUTOSCALER_VERSION=1.NN.P` with your cluster's minor version, and pass --set autoscaler.version=1.NN.P" }}
{{- end }}
{{- if eq (empty (trim .Values.token.value)) (empty .Values.token.existingSecret) }}
{{- fail "set exactly one of token.value (--set-file token.value=FILE) and token.existingSecret" }}
{{- end }}
{{- range $key, $value := .Values.cloudConfig }}
{{- if and $.Values.existingConfigMap.name (toString $value) }}
{{- fail (printf "cloudConfig.%s would be ignored: put it in the ConfigMap %s, or unset existingConfigMap.name" $key $.Values.existingConfigMap.name) }}
{{- end }}
{{- end }}
{{- $taken := list "namespace" "cloud-provider" "cloud-config" "address" "metrics-address" "rollout-deployment" "leader-elect-resource-name" "status-config-map-name" }}
{{- range $key, $_ := .Values.autoscaler.extraArgs }}
{{- $flag := include "doks-autoscaler.flagName" $key }}
{{- if eq $flag "expander" }}
{{- fail "set autoscaler.expander in place of autoscaler.extraArgs.expander" }}
{{- else if eq (replace "_" "-" $flag) "dry-run" }}
{{- fail "set dryRun in place of autoscaler.extraArgs.dry-run" }}
{{- else if eq $flag "surge" }}
{{- fail "set consolidation.surge in place of autoscaler.extraArgs.surge" }}
{{- else if has (replace "_" "-" $flag) $taken }}
{{- fail (printf "remove autoscaler.extraArgs.%s: the chart's probes, mounts and RBAC depend on its own value" $key) }}
{{- end }}
{{- end }}
{{- if and .Values.dryRun .Values.headroom.enabled }}
{{- fail "the headroom's pods would have DOKS's autoscaler buy real nodes: leave headroom.enabled off while dryRun is set" }}
{{- end }}
