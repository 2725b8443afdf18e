{{ include "doks-autoscaler.account" (dict "root" . "suffix" "") }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "doks-autoscaler.metadata" (dict "root" . "clusterWide" true) }}
rules:
  # What the scheduling simulation reads.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: [list, watch]
  # For spare:auto and `doctor`.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  # For `savings`, which leaves alone what a VerticalPodAutoscaler manages.
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list]
  # What is in use, where metrics-server runs.
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- if not .Values.dryRun }}
  # Tainting and draining a node, and saying why.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Consolidation marks the Nodes of each move.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # It moves the last backend of a webhook alone.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  {{- if (.Values.consolidation).surge }}
  # It takes a lone replica out of its ReplicaSet, so that the successor starts first. An admission policy limits this to that.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  {{- if include "doks-autoscaler.triesPods" . }}
  # It checks that a pod's successor could be created. An admission policy limits this to dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- $controls := include "doks-autoscaler.turnsOn" (list . "capacity-buffer-controller-enabled") }}
  {{- if or $controls (include "doks-autoscaler.turnsOn" (list . "capacity-buffer-pod-injection-enabled")) }}
  # CapacityBuffers.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [podtemplates, resourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [watch]
  {{- end }}
  {{- if $controls }}
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create, update]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  {{- end }}
  {{- end }}
  # For `doctor` and `inventory`, which look for other autoscalers.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "doks-autoscaler.metadata" (dict "root" .) }}
rules:
  # RBAC cannot limit create by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  # The month's usage and the latest decisions, for `report`, and what each container uses.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [doks-autoscaler-usage, doks-autoscaler-decisions, doks-autoscaler-peaks]
    verbs: [get, update]
  {{- if .Values.dryRun }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [doks-autoscaler-state]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- else }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get, update, delete]
  # What each pool's nodes are seen to get, which pools are being created, and why a pool is paused.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [doks-autoscaler-state, doks-autoscaler-status]
    verbs: [get, update]
  {{- if has "priority" (splitList "," .Values.autoscaler.expander) }}
  # The priority expander watches all ConfigMaps of its namespace.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander]
    verbs: [get, update]
  {{- end }}
  {{- end }}
  {{- if .Values.rollout.enabled }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ include "doks-autoscaler.fullname" . }}]
    verbs: [get, patch]
  {{- end }}
{{- end }}
