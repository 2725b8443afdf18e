# helm install doks-autoscaler ./charts/doks-autoscaler -n doks-autoscaler --create-namespace -f examples/values.yaml
image:
  repository: registry.digitalocean.com/example/doks-autoscaler
token:
  # kubectl -n doks-autoscaler create secret generic digitalocean --from-file=token=TOKEN-FILE
  existingSecret: digitalocean
