apiVersion: v2
name: doks-autoscaler
description: The Kubernetes Cluster Autoscaler for DigitalOcean Kubernetes, driven by node pool tags
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
home: https://github.com/doks-autoscaler/doks-autoscaler
keywords: [autoscaler, digitalocean, doks]
