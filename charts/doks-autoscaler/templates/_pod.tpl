{{/* What the autoscaler's pod and the inventory's have in common. */}}
{{- define "doks-autoscaler.pod" -}}
{{- with .Values.image.pullSecrets -}}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{ end -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumes:
  - name: config
    configMap:
      name: {{ .Values.existingConfigMap.name | default (include "doks-autoscaler.fullname" .) | quote }}
      items:
        - key: {{ empty .Values.existingConfigMap.name | ternary "cloud-config.yaml" .Values.existingConfigMap.key | quote }}
          path: cloud-config.yaml
  - name: token
    secret:
      secretName: {{ include "doks-autoscaler.secretName" . | quote }}
      defaultMode: 288 # 0440
      items:
        - key: {{ include "doks-autoscaler.secretKey" . | quote }}
          path: token
  - name: tmp
    emptyDir:
      medium: Memory
      sizeLimit: 16Mi
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* What their containers have in common. */}}
{{- define "doks-autoscaler.container" -}}
{{- $tag := .Values.image.tag | default (printf "%s-doks.%s" (include "doks-autoscaler.autoscalerVersion" .) .Chart.AppVersion) -}}
image: {{ printf "%s:%s" .Values.image.repository $tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- toYaml .Values.resources | nindent 2 }}
env:
  - name: DOKS_AUTOSCALER_CLOUD_CONFIG
    value: /etc/doks-autoscaler/config/cloud-config.yaml
  {{- range $name, $field := dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace" "NODE_NAME" "spec.nodeName" }}
  - name: {{ $name }}
    valueFrom:
      fieldRef:
        fieldPath: {{ $field }}
  {{- end }}
  {{- if .Values.existingConfigMap.name }}
  # For a cloud config that names no token_file.
  - name: DIGITALOCEAN_ACCESS_TOKEN
    valueFrom:
      secretKeyRef:
        name: {{ include "doks-autoscaler.secretName" . | quote }}
        key: {{ include "doks-autoscaler.secretKey" . | quote }}
  {{- end }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.extraEnvFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  - name: config
    mountPath: /etc/doks-autoscaler/config
    readOnly: true
  - name: token
    mountPath: /etc/doks-autoscaler/token
    readOnly: true
  - name: tmp
    mountPath: /tmp
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
