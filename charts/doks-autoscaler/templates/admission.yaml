{{- /* RBAC cannot tell a dry run from a real request, or one field from another. So the rights on pods come only with this policy. */}}
{{- if and .Values.rbac.create (not .Values.dryRun) (or (.Values.consolidation).surge (include "doks-autoscaler.triesPods" .)) }}
{{- $name := printf "%s.%s" .Release.Namespace (include "doks-autoscaler.fullname" .) }}
{{- $account := include "doks-autoscaler.accountName" (dict "root" . "suffix" "") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "doks-autoscaler.metadata" (dict "root" . "name" $name "clusterWide" true) }}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
  variables:
    - name: editsPod
      expression: request.operation == "UPDATE" && request.resource.resource == "pods"
    - name: editsNode
      expression: request.resource.resource == "nodes"
    {{- range $variable, $field := dict "changedLabels" "labels" "changedAnnotations" "annotations" }}
    - name: {{ $variable }}
      expression: >-
        object.metadata.?{{ $field }}.orValue({}).filter(key, oldObject.metadata.?{{ $field }}[?key] != object.metadata.?{{ $field }}[?key]) +
        oldObject.metadata.?{{ $field }}.orValue({}).filter(key, !object.metadata.?{{ $field }}[?key].hasValue())
    {{- end }}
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
        {{- range list "providerID" "podCIDR" "podCIDRs" "externalID" "configSource" }}
        object.spec.?{{ . }} == oldObject.spec.?{{ . }} &&
        {{- end }}
        variables.changedAnnotations.all(key, key.startsWith("doks-autoscaler/")) &&
        variables.changedLabels.all(key, key == "node.kubernetes.io/exclude-from-external-load-balancers" &&
          [object, oldObject].all(node, node.metadata.?labels[?key].orValue("doks-autoscaler") == "doks-autoscaler")) &&
        (variables.taints + variables.oldTaints).all(taint, taint in variables.taints && taint in variables.oldTaints ||
          taint.effect != "NoExecute" && (taint.key in ["ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"] ||
          taint.key.matches("^(status|startup)-taint[.]cluster-autoscaler[.]kubernetes[.]io/doks-autoscaler")))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "doks-autoscaler.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
