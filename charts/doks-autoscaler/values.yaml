nameOverride: ""
fullnameOverride: ""

global:
  # Replaces the registry of every image.
  imageRegistry: ""

image:
  # Required: the IMAGE that you gave to `make push`.
  repository: ""
  # Default: v<autoscaler.version>-doks.<appVersion>, which is what `make push` tags.
  tag: ""
  # Pins the image, as sha256:...
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The DigitalOcean API token. Set one of value and existingSecret.
token:
  value: ""
  existingSecret: ""
  existingSecretKey: token

# The provider's settings. Empty ones keep their defaults.
cloudConfig:
  # Default: the cluster that has the pool of the pod's own node.
  cluster_id: ""
  url: ""
  refresh_interval: ""
  # In USD, over all tagged pools.
  max_hourly_cost: ""
  # The IANA zone of the windows in tags. Default: UTC.
  time_zone: ""

# A cloud config that you keep yourself, in place of cloudConfig.
existingConfigMap:
  name: ""
  key: cloud-config.yaml

autoscaler:
  # The Cluster Autoscaler in the image. Its minor version should be the cluster's.
  version: 1.36.1
  expander: priority,cheapest
  # Flags without their dashes. A list repeats the flag, and so does a suffix such as _1.
  extraArgs: {}
  #   scale-down-unneeded-time: 5m
  #   nodes: ["1:5:workers"]

# Only watch, and record what would be bought and moved for `report`. A read-only token will do, and no right to change a Node or a pod is granted.
dryRun: false

# A second replica is a standby.
replicas: 1
updateStrategy: {}
revisionHistoryLimit: 10
deploymentAnnotations: {}

serviceAccount:
  create: true
  # Default: the Deployment's name. Required if create is false.
  name: ""
  annotations: {}
rbac:
  create: true

rollout:
  # Restart the pods when a ConfigMap that they use is edited outside Helm.
  enabled: false

consolidation:
  # Start the replacement pod of a Deployment's only replica before a move evicts that. This grants patch on all pods, together
  # with a ValidatingAdmissionPolicy under which the ServiceAccount can only take a pod out of its ReplicaSet and put it back.
  surge: true
  # Before a move, check by a server-side dry run that each pod's replacement could be created. This grants create on
  # all pods, together with a ValidatingAdmissionPolicy under which the ServiceAccount can create one only as a dry run.
  checkSuccessors: true

inventory:
  # At install, record what manages each node in the ConfigMap doks-autoscaler-inventory.
  enabled: false

metrics:
  # Adds a Service, and a ConfigMap with a scrape config and rules for plain Prometheus.
  enabled: false
  serviceMonitor:
    # A ServiceMonitor and a PrometheusRule for the Prometheus Operator, in place of that ConfigMap.
    enabled: false
    # Of both. Default: the release's.
    namespace: ""
  # Added to the objects above, for the selectors of your Prometheus.
  labels: {}
  interval: 30s
  alerts:
    enabled: true
    # Keep this well above cloudConfig.refresh_interval.
    staleAfterSeconds: 300
    # Added to every alert, for routing.
    labels: {}
  dashboard:
    # A ConfigMap for Grafana's sidecar.
    enabled: false
    namespace: ""
    labels:
      grafana_dashboard: "1"

# Pause pods that hold spare room. Any other pod takes it at once, and a node is then bought for them.
headroom:
  enabled: false
  # null leaves the count to something else, such as examples/headroom-schedule.yaml.
  count: 1
  # What each of them holds.
  size:
    cpu: "1"
    memory: 1Gi
  nodeSelector: {}
  tolerations: []
  image: registry.k8s.io/pause:3.10

podDisruptionBudget:
  enabled: true

priorityClassName: system-cluster-critical

# 160Mi of this is the view of 30,000 pods, and a snapshot of it. The autoscaler's memory grows with the cluster's pods, so there is no limit by default.
resources:
  requests:
    cpu: 100m
    memory: 450Mi

podAnnotations:
  # The autoscaler must not evict itself, which would leave its drain half done. A move takes the pod once its replacement pod is ready.
  cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
podLabels: {}
# Added to every object.
commonLabels: {}
nodeSelector: {}
tolerations: []
# Default: replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
# The node's resolver, as the autoscaler must be able to buy the node that CoreDNS will run on.
dnsPolicy: Default

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
# Further manifests, as objects or text. They may use templates.
extraObjects: []
