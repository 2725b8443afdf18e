checks:
- message: accepted
  name: token
  status: passed
- message: sample (nyc1, 1.36.0-do.2) is running
  name: cluster
  status: passed
- message: every read that scaling needs is allowed; only a write can test kubernetes:update
    and tag:create
  name: scopes
  status: passed
- message: 4976 of 5000 requests an hour are left
  name: request-budget
  status: passed
- message: doks-autoscaler scales 1 of 2 pools
  name: pools
  status: passed
- message: all tags are valid
  name: tags
  status: passed
- message: no daemon has recorded any tags
  name: lost-tags
  status: skipped
- message: no autoscaler tag is on the cluster itself, or is written as a label
  name: misplaced-tags
  status: passed
- message: no pool is claimed by both autoscalers
  name: two-owners
  status: passed
- message: no managed pool takes the same pods as one of ours
  name: overlap
  status: passed
- message: no unused sibling pool is left over
  name: orphans
  status: passed
- message: no probe has left a pool
  name: probe-pools
  status: passed
- findings:
  - fix:
    - doks-autoscaler pools set web --max=6 --cluster=sample
    message: 'pool "web": it has no max tag, so it can grow to 200 nodes, at $14.29
      an hour'
    pool: web
  name: default-max
  status: failed
- findings:
  - fix:
    - doks-autoscaler pools set web --max=6 --cluster=sample
    message: 'the pools can reach 201 Droplets; the team has 0 elsewhere, and a limit
      of 100. Ask DigitalOcean for a higher limit, or lower the maxima:'
  name: droplet-limit
  status: failed
- message: our pools take $0.21 of the $5 an hour in max_hourly_cost
  name: cost-budget
  status: passed
- message: 'pauses cannot be checked without the daemon''s status: no daemon has published
    a status'
  name: pauses
  status: skipped
- message: no node is stuck provisioning
  name: stuck-nodes
  status: passed
- message: Kubernetes answers, with 4 Nodes
  name: kubeconfig
  status: passed
- message: every running node has joined
  name: unjoined-nodes
  status: passed
- message: no node has stayed unready
  name: unready-nodes
  status: passed
- message: no workload has all its replicas on one node
  name: replicas
  status: passed
- message: the maxima hold every HorizontalPodAutoscaler at its maxReplicas
  name: hpa-maxima
  status: passed
- message: Deployment doks-autoscaler/doks-autoscaler is the only autoscaler
  name: autoscalers
  status: passed
- message: autoscaler 1.36.1 suits Kubernetes 1.36.0
  name: version
  status: passed
- message: 'this cannot be checked without the daemon''s status: no daemon has published
    a status'
  name: config-maps
  status: skipped
- message: no pool has the tag consolidate-after
  name: consolidation
  status: passed
- message: the autoscaler's pod is on no pool that can reach zero
  name: own-pod
  status: passed
- message: Deployment doks-autoscaler/doks-autoscaler should scale our pools, but
    no status of its autoscaler names one yet
  name: scaling
  status: skipped
cluster: sample
clusterID: c1a57e40-0000-4000-8000-000000000001
