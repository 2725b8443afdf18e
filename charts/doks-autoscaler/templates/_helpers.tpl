{{/* The length leaves room for the longest suffix, "-prometheus". */}}
{{- define "doks-autoscaler.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- .Values.fullnameOverride | default (contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name)) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* The name of objects that have no namespace to keep two releases apart. */}}
{{- define "doks-autoscaler.clusterName" -}}
{{ .Release.Namespace }}:{{ include "doks-autoscaler.fullname" . }}
{{- end }}

{{- define "doks-autoscaler.autoscalerVersion" -}}
v{{ trimPrefix "v" .Values.autoscaler.version }}
{{- end }}

{{- define "doks-autoscaler.selector" -}}
app.kubernetes.io/name: doks-autoscaler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "doks-autoscaler.labels" -}}
{{ include "doks-autoscaler.selector" . }}
app.kubernetes.io/version: {{ include "doks-autoscaler.autoscalerVersion" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- with omit .Values.commonLabels "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/version" "app.kubernetes.io/managed-by" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes a dict: root, and optionally a suffix or a whole name, a namespace, more labels, annotations, and clusterWide. */}}
{{- define "doks-autoscaler.metadata" -}}
metadata:
  {{- if .clusterWide }}
  name: {{ .name | default (include "doks-autoscaler.clusterName" .root) }}{{ .suffix }}
  {{- else }}
  name: {{ .name | default (print (include "doks-autoscaler.fullname" .root) (.suffix | default "")) }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  labels:
    {{- merge (include "doks-autoscaler.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}

{{/* Takes a dict: root, suffix. With an account of the user's own, the inventory has that one too. */}}
{{- define "doks-autoscaler.accountName" -}}
{{- $account := .root.Values.serviceAccount -}}
{{- if $account.create -}}
{{ $account.name | default (include "doks-autoscaler.fullname" .root) }}{{ .suffix }}
{{- else -}}
{{ required "serviceAccount.name is required when serviceAccount.create is false" $account.name }}
{{- end -}}
{{- end }}

{{/* A ServiceAccount, bound to the ClusterRole and the Role of the same suffix. Takes a dict: root, suffix. */}}
{{- define "doks-autoscaler.account" -}}
{{- $account := include "doks-autoscaler.accountName" . -}}
{{- if .root.Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "doks-autoscaler.metadata" (dict "root" .root "name" $account "annotations" .root.Values.serviceAccount.annotations) }}
{{- end }}
{{- if .root.Values.rbac.create }}
{{- range $kind, $role := dict "ClusterRole" (include "doks-autoscaler.clusterName" .root) "Role" (include "doks-autoscaler.fullname" .root) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "doks-autoscaler.metadata" (dict "root" $.root "suffix" $.suffix "clusterWide" (eq $kind "ClusterRole")) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $role }}{{ $.suffix }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/*
A Job's pod cannot be changed. A tool that only renders the chart, where lookup finds nothing, gets the Job
with every sync, so there its name changes with whatever shapes the pod.
*/}}
{{- define "doks-autoscaler.inventoryJob" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" -}}
{{ include "doks-autoscaler.fullname" . }}-inventory
{{- else -}}
{{ include "doks-autoscaler.fullname" . | trunc 44 | trimSuffix "-" }}-inventory-{{ include "doks-autoscaler.inventoryPod" . | sha256sum | trunc 8 }}
{{- end -}}
{{- end }}

{{- define "doks-autoscaler.cloudConfig" -}}
token_file: /etc/doks-autoscaler/token/token
{{- range $key, $value := .Values.cloudConfig }}
{{- if toString $value }}
{{ $key }}: {{ eq $key "max_hourly_cost" | ternary (float64 $value) $value | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- define "doks-autoscaler.secretName" -}}
{{ .Values.token.existingSecret | default (include "doks-autoscaler.fullname" .) }}
{{- end }}

{{- define "doks-autoscaler.secretKey" -}}
{{ empty .Values.token.existingSecret | ternary "token" .Values.token.existingSecretKey }}
{{- end }}

{{/* A suffix such as _1 repeats a flag, as in upstream's chart. */}}
{{- define "doks-autoscaler.flagName" -}}
{{ regexReplaceAll "_[0-9]+$" . "" }}
{{- end }}

{{/* Takes a dict of flags. Numbers go through JSON, which prints a million without an exponent. */}}
{{- define "doks-autoscaler.flags" -}}
{{- range $key, $values := . }}
{{- $flag := include "doks-autoscaler.flagName" $key }}
{{- range kindIs "slice" $values | ternary $values (list $values) }}
- {{ printf "--%s=%s" $flag (kindIs "string" . | ternary . (toJson .)) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a list: root and an image. global.imageRegistry replaces the image's own registry. */}}
{{- define "doks-autoscaler.fromRegistry" -}}
{{- with ((first .).Values.global).imageRegistry -}}
{{ trimSuffix "/" . }}/{{ regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" (last $) "" }}
{{- else -}}
{{ last . }}
{{- end -}}
{{- end }}

{{/* Takes a list: root and the name of a flag. It is "true" if autoscaler.extraArgs turns that flag on, and else empty. */}}
{{- define "doks-autoscaler.turnsOn" -}}
{{- range $key, $value := (first .).Values.autoscaler.extraArgs -}}
{{- if and (eq (include "doks-autoscaler.flagName" $key | replace "_" "-") (last $)) (has (toString $value | lower) (list "true" "t" "1")) }}true{{ end -}}
{{- end -}}
{{- end }}

{{/* It is "true" if the ServiceAccount may create pods as a dry run, as moves and the controller of CapacityBuffers do. */}}
{{- define "doks-autoscaler.triesPods" -}}
{{- if or (.Values.consolidation).checkSuccessors (include "doks-autoscaler.turnsOn" (list . "capacity-buffer-controller-enabled")) }}true{{ end -}}
{{- end }}
