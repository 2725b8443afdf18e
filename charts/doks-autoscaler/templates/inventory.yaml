{{- /* A plain Job: Helm waits for a hook, so one that could not even start would fail the install. */ -}}
{{- if and .Values.inventory.enabled .Release.IsInstall }}
{{- $object := dict "root" . "suffix" "-inventory" }}
{{ include "doks-autoscaler.account" $object }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "doks-autoscaler.metadata" (merge (dict "clusterWide" true) $object) }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "doks-autoscaler.metadata" $object }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [doks-autoscaler-inventory]
    verbs: [get, update]
---
apiVersion: batch/v1
kind: Job
{{ include "doks-autoscaler.metadata" $object }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        # Not the autoscaler's name, which its Service and its disruption budget select.
        app.kubernetes.io/name: doks-autoscaler-inventory
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
    spec:
      serviceAccountName: {{ include "doks-autoscaler.fullname" . }}-inventory
      restartPolicy: Never
      {{- include "doks-autoscaler.pod" . | nindent 6 }}
      containers:
        - name: inventory
          command: [doks-autoscaler]
          args:
            - inventory
            - --save
            - --best-effort
            - --namespace={{ .Release.Namespace }}
            {{- with include "doks-autoscaler.flags" (pick .Values.autoscaler.extraArgs "nodes") | trim }}
            {{- . | nindent 12 }}
            {{- end }}
          {{- include "doks-autoscaler.container" . | nindent 10 }}
{{- end }}
