#!/usr/bin/env bash
# Renders examples/manifests.yaml from the chart.
set -euo pipefail

manifests=$(helm template doks-autoscaler charts/doks-autoscaler --namespace doks-autoscaler \
	--kube-version 1.36.0 --values examples/values.yaml)

{
	cat <<'HEADER'
# Generated from the chart and examples/values.yaml by `make examples`.
# Set the image, apply this file, and add the token:
#   kubectl -n doks-autoscaler create secret generic digitalocean --from-file=token=TOKEN-FILE
apiVersion: v1
kind: Namespace
metadata:
  name: doks-autoscaler
  labels:
    pod-security.kubernetes.io/enforce: restricted
HEADER
	# Helm versions differ in their blank lines.
	grep -vE '^$|^# Source: |managed-by: Helm$' <<<"$manifests"
} >examples/manifests.yaml
