# Values for upstream's cluster-autoscaler chart. Install it outside kube-system, next to this Secret:
#   kubectl -n doks-autoscaler create secret generic cloud-config --from-file=cloud-config.yaml
image:
  repository: registry.digitalocean.com/example/doks-autoscaler
  tag: v1.36.1-doks.0.1.0

cloudProvider: digitalocean

# That chart renders no Deployment without a name here. The value is not used.
autoDiscovery:
  clusterName: doks

extraArgs:
  cloud-config: /etc/doks-autoscaler/cloud-config.yaml
  # Naming "priority" here also makes that chart grant the rights that priority tags need.
  expander: priority,cheapest
  # That chart grants no right to patch pods, which it takes to start a single replica's replacement first.
  surge: false
  v: 1

# For `kubectl exec ... -- doks-autoscaler doctor`.
extraEnv:
  DOKS_AUTOSCALER_CLOUD_CONFIG: /etc/doks-autoscaler/cloud-config.yaml

extraVolumeSecrets:
  cloud-config:
    name: cloud-config
    mountPath: /etc/doks-autoscaler

# The socket goes to /dev/shm, so a read-only root needs no extra volume.
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
