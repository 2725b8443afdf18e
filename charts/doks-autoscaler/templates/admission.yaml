{{- /* RBAC cannot tell a dry run from a real request, so the right to create pods comes only with this policy. */}}
{{- if and .Values.rbac.create (not .Values.dryRun) (.Values.consolidation).checkSuccessors }}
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
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: is-doks-autoscaler
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
  validations:
    - expression: has(request.dryRun) && request.dryRun
      reason: Forbidden
      message: doks-autoscaler may create a pod only as a dry run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "doks-autoscaler.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
