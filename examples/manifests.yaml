# Generated from the chart and examples/values.yaml by `make examples`.
# Set the image, apply this file, and add the token:
#   kubectl -n doks-autoscaler create secret generic digitalocean --from-file=token=TOKEN-FILE
apiVersion: v1
kind: Namespace
metadata:
  name: doks-autoscaler
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: doks-autoscaler
  namespace: "doks-autoscaler"
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
spec:
  # Neither a lone replica nor a broken one may hold up a drain or a cluster upgrade.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: doks-autoscaler
      app.kubernetes.io/instance: "doks-autoscaler"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: doks-autoscaler
  namespace: "doks-autoscaler"
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: doks-autoscaler
  namespace: "doks-autoscaler"
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
  annotations:
    # Tells the pods a change by Helm, which rolls them itself, from an edit by hand.
    checksum/config: "b97abac50dac0f3d7d9a6e192186b325c2f3f17c576e398c850901beba6814b1"
data:
  cloud-config.yaml: |
    token_file: /etc/doks-autoscaler/token/token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: doks-autoscaler:doks-autoscaler
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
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
  # It takes a lone replica out of its ReplicaSet, so that the successor starts first. An admission policy limits this to that.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  # It checks that a pod's successor could be created. An admission policy limits this to dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  # For `doctor` and `inventory`, which look for other autoscalers.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: doks-autoscaler:doks-autoscaler
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: doks-autoscaler:doks-autoscaler
subjects:
  - kind: ServiceAccount
    name: doks-autoscaler
    namespace: "doks-autoscaler"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: doks-autoscaler
  namespace: "doks-autoscaler"
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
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
  # The priority expander watches all ConfigMaps of its namespace.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: doks-autoscaler
  namespace: "doks-autoscaler"
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: doks-autoscaler
subjects:
  - kind: ServiceAccount
    name: doks-autoscaler
    namespace: "doks-autoscaler"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: doks-autoscaler
  namespace: "doks-autoscaler"
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
spec:
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: doks-autoscaler
      app.kubernetes.io/instance: "doks-autoscaler"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: doks-autoscaler
        app.kubernetes.io/name: doks-autoscaler
        app.kubernetes.io/version: v1.36.1
      annotations:
        checksum/config: b97abac50dac0f3d7d9a6e192186b325c2f3f17c576e398c850901beba6814b1
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: doks-autoscaler
      priorityClassName: "system-cluster-critical"
      # Long enough for a write to DigitalOcean to finish after the autoscaler has exited.
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: doks-autoscaler
                    app.kubernetes.io/instance: "doks-autoscaler"
      enableServiceLinks: false
      dnsPolicy: Default
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: config
          configMap:
            name: "doks-autoscaler"
            items:
              - key: "cloud-config.yaml"
                path: cloud-config.yaml
        - name: token
          secret:
            secretName: "digitalocean"
            defaultMode: 288 # 0440
            items:
              - key: "token"
                path: token
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
      containers:
        - name: autoscaler
          command: [/cluster-autoscaler]
          args:
            - --cloud-config=/etc/doks-autoscaler/config/cloud-config.yaml
            - --namespace=doks-autoscaler
            - --expander=priority,cheapest
            - --autoscaler-version=1.36.1
            - --address=:8085
            - --metrics-address=:8086
          ports:
            - name: autoscaler
              containerPort: 8085
            - name: provider
              containerPort: 8086
          # The autoscaler starts once the pools are loaded. A restart would not end an API outage, so wait a day.
          startupProbe:
            httpGet:
              path: /health-check
              port: autoscaler
            periodSeconds: 5
            failureThreshold: 17280
          # This fails when the loop is stuck, whichever half is the cause.
          livenessProbe:
            httpGet:
              path: /health-check
              port: autoscaler
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: provider
            timeoutSeconds: 5
          image: "registry.digitalocean.com/example/doks-autoscaler:v1.36.1-doks.0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 100m
              memory: 450Mi
          env:
            - name: DOKS_AUTOSCALER_CLOUD_CONFIG
              value: /etc/doks-autoscaler/config/cloud-config.yaml
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          volumeMounts:
            - name: config
              mountPath: /etc/doks-autoscaler/config
              readOnly: true
            - name: token
              mountPath: /etc/doks-autoscaler/token
              readOnly: true
            - name: tmp
              mountPath: /tmp
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: doks-autoscaler.doks-autoscaler
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [pods]
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: is-doks-autoscaler
      expression: request.userInfo.username == "system:serviceaccount:doks-autoscaler:doks-autoscaler"
  variables:
    - name: editsPod
      expression: request.operation == "UPDATE" && request.resource.resource == "pods"
    - name: editsNode
      expression: request.resource.resource == "nodes"
    - name: changedAnnotations
      expression: >-
        object.metadata.?annotations.orValue({}).filter(key, oldObject.metadata.?annotations[?key] != object.metadata.?annotations[?key]) +
        oldObject.metadata.?annotations.orValue({}).filter(key, !object.metadata.?annotations[?key].hasValue())
    - name: changedLabels
      expression: >-
        object.metadata.?labels.orValue({}).filter(key, oldObject.metadata.?labels[?key] != object.metadata.?labels[?key]) +
        oldObject.metadata.?labels.orValue({}).filter(key, !object.metadata.?labels[?key].hasValue())
    - name: owners
      expression: object.metadata.?ownerReferences.orValue([])
    - name: oldOwners
      expression: oldObject.metadata.?ownerReferences.orValue([])
    - name: taints
      expression: object.spec.?taints.orValue([])
    - name: oldTaints
      expression: oldObject.spec.?taints.orValue([])
  validations:
    - message: doks-autoscaler may create a pod only as a dry run
      reason: Forbidden
      expression: request.operation != "CREATE" || has(request.dryRun) && request.dryRun
    - message: doks-autoscaler may change no finalizer
      reason: Forbidden
      expression: request.operation == "CREATE" || object.metadata.?finalizers == oldObject.metadata.?finalizers
    - message: doks-autoscaler may change nothing of a pod but the label pod-template-hash and its own annotation
      reason: Forbidden
      expression: >-
        !variables.editsPod || object.spec == oldObject.spec &&
        variables.changedLabels.all(key, key == "pod-template-hash") &&
        variables.changedAnnotations.all(key, key == "doks-autoscaler/replaced")
    # A pod that loses the label belongs to its ReplicaSet's Deployment instead, so that it is no orphan meanwhile.
    - message: doks-autoscaler may only hand a pod from its ReplicaSet to that one's Deployment, and take that back
      reason: Forbidden
      expression: >-
        !variables.editsPod ||
        variables.owners.all(owner, owner in variables.oldOwners ||
          owner.apiVersion == "apps/v1" && owner.kind == "Deployment" && !has(owner.controller) && "pod-template-hash" in variables.changedLabels &&
          variables.oldOwners.exists(old, old.kind == "ReplicaSet" && old.name == owner.name + "-" + oldObject.metadata.labels["pod-template-hash"])) &&
        variables.oldOwners.all(owner, owner in variables.owners ||
          owner.kind == "ReplicaSet" && "pod-template-hash" in variables.changedLabels ||
          owner.kind == "Deployment" && "doks-autoscaler/replaced" in variables.changedAnnotations)
    - message: doks-autoscaler may change nothing of a Node but the cordon, its own marks and the autoscaler's
      reason: Forbidden
      expression: >-
        !variables.editsNode || variables.owners == variables.oldOwners &&
        object.spec.?providerID == oldObject.spec.?providerID &&
        object.spec.?podCIDR == oldObject.spec.?podCIDR &&
        object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
        object.spec.?externalID == oldObject.spec.?externalID &&
        object.spec.?configSource == oldObject.spec.?configSource &&
        variables.changedAnnotations.all(key, key.startsWith("doks-autoscaler/")) &&
        variables.changedLabels.all(key, key == "node.kubernetes.io/exclude-from-external-load-balancers" &&
          [object, oldObject].all(node, node.metadata.?labels[?key].orValue("doks-autoscaler") == "doks-autoscaler")) &&
        (variables.taints + variables.oldTaints).all(taint, taint in variables.taints && taint in variables.oldTaints ||
          taint.effect != "NoExecute" && (taint.key in ["ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"] ||
          taint.key.matches("^(status|startup)-taint[.]cluster-autoscaler[.]kubernetes[.]io/doks-autoscaler")))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: doks-autoscaler.doks-autoscaler
  labels:
    app.kubernetes.io/instance: doks-autoscaler
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/version: v1.36.1
spec:
  policyName: doks-autoscaler.doks-autoscaler
  validationActions: [Deny]
