cluster: sample
clusterID: c1a57e40-0000-4000-8000-000000000001
pools:
- deleting: 0
  effectiveMax: 1
  effectiveMin: 1
  hourlyCost: 0.03571
  hourlyCostAtMax: 0.07142
  id: 305f5e8d-e48d-5c3a-8ce3-446622dd8a8a
  max: 2
  min: 1
  name: both
  overdue: 0
  owner: managed
  pending: 0
  ready: 1
  reasons:
  - message: the pool is opted in, but auto_scale is on, so DOKS's managed autoscaler
      owns it; turn auto_scale off (doks-autoscaler pools set POOL --adopt), or opt
      the pool out
    reason: auto_scale_conflict
  size: s-2vcpu-4gb
  target: 1
- deleting: 0
  effectiveMax: 2
  effectiveMin: 1
  hourlyCost: 0.07142
  hourlyCostAtMax: 0.07142
  id: 7dbed579-ec83-5f9b-8aa3-1c40e858acfc
  max: 2
  min: 1
  name: full
  overdue: 0
  owner: doks-autoscaler
  pending: 0
  ready: 2
  reasons: []
  size: s-2vcpu-4gb
  target: 2
- deleting: 0
  effectiveMax: 1
  effectiveMin: 0
  hourlyCost: 0
  hourlyCostAtMax: 3.39
  id: 9d58db4d-28b7-56fc-9b12-db9a3e9d0769
  max: 2
  min: 0
  name: gpu
  overdue: 0
  owner: doks-autoscaler
  pending: 0
  ready: 0
  reasons:
  - message: the budget (max_hourly_cost $5) allows this pool 1 nodes at $3.39 an
      hour, as other pools take $0.50; raise max_hourly_cost to allow more
    reason: budget
  size: gpu-h100x1-80gb
  target: 0
- deleting: 0
  effectiveMax: 2
  effectiveMin: 2
  hourlyCost: 0.07142
  hourlyCostAtMax: 0.14284
  id: d6ed313e-533a-55a6-aa06-4c00bc132812
  max: 4
  min: 1
  name: legacy
  overdue: 0
  owner: managed
  pending: 0
  ready: 2
  reasons:
  - message: auto_scale is on, so DOKS's managed autoscaler owns the pool
    reason: managed_by_doks
  size: s-2vcpu-4gb
  target: 2
- deleting: 0
  effectiveMax: 1
  effectiveMin: 1
  hourlyCost: 0.03571
  hourlyCostAtMax: 0.03571
  id: 1bb138f7-5f19-587c-8a25-fb174eabf441
  max: 1
  min: 1
  name: paused
  overdue: 0
  owner: none
  pending: 0
  ready: 1
  reasons:
  - message: the pool is tagged enabled:false
    reason: disabled
  size: s-2vcpu-4gb
  target: 1
- deleting: 0
  effectiveMax: 1
  effectiveMin: 1
  hourlyCost: 0.03571
  hourlyCostAtMax: 0.03571
  id: 996ad860-2a9a-504f-8861-aeafd0b2ae29
  max: 1
  min: 1
  name: system
  overdue: 0
  owner: none
  pending: 0
  ready: 1
  reasons:
  - message: the pool has no tag k8s-cluster-autoscaler-enabled:true
    reason: not_enabled
  size: s-2vcpu-4gb
  target: 1
- deleting: 0
  effectiveMax: 1
  effectiveMin: 1
  hourlyCost: 0.03571
  hourlyCostAtMax: 0.03571
  id: d35aeaf3-5d1d-535a-a31a-22133ddf5f3d
  max: 1
  min: 1
  name: typo
  overdue: 0
  owner: none
  pending: 0
  ready: 1
  reasons:
  - message: 'tag "k8s-cluster-autoscaler-maxx:4": "maxx" is an unknown key; did you
      mean k8s-cluster-autoscaler-max? Correct or remove the tag'
    reason: invalid_tags
  size: s-2vcpu-4gb
  target: 1
- deleting: 0
  effectiveMax: 10
  effectiveMin: 2
  hourlyCost: 0.35715
  hourlyCostAtMax: 0.7143
  id: 391ada15-580c-5baa-b16f-eeb35d9b1122
  max: 10
  min: 2
  name: web
  overdue: 0
  owner: doks-autoscaler
  pending: 2
  ready: 3
  reasons: []
  size: s-4vcpu-8gb
  target: 5
readyInKubernetes: false
statusChangedAt: null
