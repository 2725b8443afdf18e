# Scales every Deployment and StatefulSet of the namespace staging to zero in the evening, and to one replica on
# working days. Give a workload that needs more a CronJob of its own. See docs/guides/schedule.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: sleep-schedule, namespace: staging}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sleep-schedule, namespace: staging}
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [get, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sleep-schedule, namespace: staging}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sleep-schedule}
subjects:
  - {kind: ServiceAccount, name: sleep-schedule, namespace: staging}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: sleep, namespace: staging}
spec:
  schedule: "0 20 * * *"
  timeZone: Europe/Amsterdam
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: sleep-schedule
          restartPolicy: OnFailure
          containers:
            - name: scale
              image: registry.k8s.io/kubectl:v1.36.1
              args: [scale, "deployments,statefulsets", --all, --namespace=staging, --replicas=0]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: wake, namespace: staging}
spec:
  schedule: "30 7 * * 1-5"
  timeZone: Europe/Amsterdam
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: sleep-schedule
          restartPolicy: OnFailure
          containers:
            - name: scale
              image: registry.k8s.io/kubectl:v1.36.1
              args: [scale, "deployments,statefulsets", --all, --namespace=staging, --replicas=1]
