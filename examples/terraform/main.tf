terraform {
  required_providers {
    digitalocean = {
      source  = "digitalocean/digitalocean"
      version = "~> 2.0"
    }
  }
}

variable "cluster_id" {
  description = "The UUID of the DOKS cluster"
  type        = string
}

resource "digitalocean_kubernetes_node_pool" "workers" {
  cluster_id = var.cluster_id
  name       = "workers"
  size       = "s-4vcpu-8gb"

  # true would hand the pool to DOKS's managed autoscaler.
  auto_scale = false

  # Only the size at creation.
  node_count = 1

  # Terraform sends the whole list, so keep the tags here rather than using `pools set`.
  # This is the short prefix: DigitalOcean may drop a tag that starts with "k8s" at creation.
  tags = [
    "cluster-autoscaler-enabled:true",
    "cluster-autoscaler-min:1",
    "cluster-autoscaler-max:10",
  ]

  lifecycle {
    # Without this, every apply resets the count, and DOKS picks the nodes to remove.
    # An update of the pool still sends the count that the plan saw, so do not apply an old plan.
    ignore_changes = [node_count]
  }
}
