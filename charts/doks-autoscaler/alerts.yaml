# A standby does not list pools, so each rule looks at the active replica alone.
groups:
  - name: doks-autoscaler
    rules:
      - alert: DOKSAutoscalerDown
        expr: absent(doks_autoscaler_active{namespace="__NAMESPACE__"} == 1)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No replica is scaling the cluster. Read the pod's log.
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerdown
      - alert: DOKSAutoscalerLoopStopped
        expr: >-
          max by (namespace) (doks_autoscaler_active{namespace="__NAMESPACE__"}) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The provider runs, but no autoscaler calls it: its loop has stopped, or no replica holds the lease. Read the pod's log."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerloopstopped
      - alert: DOKSAutoscalerLoopFailing
        expr: >-
          sum by (namespace) (increase(cluster_autoscaler_errors_total{namespace="__NAMESPACE__"}[5m]))
          > 0.8 * sum by (namespace) (increase(cluster_autoscaler_function_duration_seconds_count{namespace="__NAMESPACE__", function="main"}[5m]))
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Nearly every loop of the autoscaler fails. Its log gives the error."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerloopfailing
      - alert: DOKSAutoscalerClusterUnsafe
        expr: >-
          max by (namespace) (cluster_autoscaler_cluster_safe_to_autoscale{namespace="__NAMESPACE__"}) == 0
          unless on (namespace) max by (namespace) (doks_autoscaler_active) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The autoscaler has stopped scaling, as too many nodes are unready. Run kubectl get nodes."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerclusterunsafe
      - alert: DOKSAutoscalerPodsUnschedulable
        expr: >-
          max by (namespace) (cluster_autoscaler_unschedulable_pods_count{namespace="__NAMESPACE__", type!~"timed_out|scheduler_unprocessed"}) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "Pods stay unschedulable. Run doks-autoscaler why pod NAME."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerpodsunschedulable
      - alert: DOKSAutoscalerBudgetBlocksPods
        expr: >-
          doks_autoscaler_pool_restricted{namespace="__NAMESPACE__", reason="budget"} == 1
          and on (instance, pool) doks_autoscaler_pool_target_nodes >= doks_autoscaler_pool_max_nodes
          and on (instance) doks_autoscaler_active == 1
          and on (namespace) cluster_autoscaler_unschedulable_pods_count{type!~"timed_out|scheduler_unprocessed"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Pods wait, and max_hourly_cost leaves pool {{ $labels.pool }} no room. Run doks-autoscaler doctor."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerbudgetblockspods
      - alert: DOKSAutoscalerListingStale
        expr: >-
          doks_autoscaler_listing_age_seconds{namespace="__NAMESPACE__"} > __STALE_SECONDS__
          and on (instance) doks_autoscaler_active == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Node pools cannot be listed. Check the token and DigitalOcean's status.
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerlistingstale
      - alert: DOKSAutoscalerPoolMisconfigured
        expr: >-
          doks_autoscaler_pool_restricted{namespace="__NAMESPACE__", reason=~"invalid_tags|auto_scale_conflict|malformed_pool"} == 1
          and on (instance) doks_autoscaler_active == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} is not scaled: {{ $labels.reason }}. Run doks-autoscaler doctor."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerpoolmisconfigured
      - alert: DOKSAutoscalerPoolLostItsTags
        expr: doks_autoscaler_pool_tags_lost{namespace="__NAMESPACE__"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} has lost its tags, perhaps to a Terraform apply, and nothing scales it. Run doks-autoscaler doctor."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerpoollostitstags
      - alert: DOKSAutoscalerPoolBlocked
        expr: >-
          doks_autoscaler_pool_restricted{namespace="__NAMESPACE__", reason=~"sold_out|size_refused|open_orders|droplet_limit|never_joined|price_unknown|delete_refused|unused_nodes|stuck_deleting|schedule_unmet"} == 1
          and on (instance) doks_autoscaler_active == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} is held back: {{ $labels.reason }}. Run doks-autoscaler pools."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerpoolblocked
      - alert: DOKSAutoscalerPoolAtMax
        # A frozen pool has min = max, and an alert of its own.
        expr: >-
          doks_autoscaler_pool_target_nodes{namespace="__NAMESPACE__"} >= doks_autoscaler_pool_max_nodes
          and doks_autoscaler_pool_max_nodes > doks_autoscaler_pool_min_nodes
          and on (instance) doks_autoscaler_active == 1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Pool {{ $labels.pool }} is at the most that its tags or the budget allow.
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerpoolatmax
      - alert: DOKSAutoscalerChangesFailing
        expr: >-
          sum by (namespace, pool) (increase(doks_autoscaler_changes_total{namespace="__NAMESPACE__", outcome=~"failed|unknown"}[1h])) > 2
        labels:
          severity: warning
        annotations:
          summary: Changes to pool {{ $labels.pool }} keep failing. The log gives each cause.
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerchangesfailing
      - alert: DOKSAutoscalerMovesFailing
        expr: >-
          sum by (namespace) (increase(doks_autoscaler_moves_total{namespace="__NAMESPACE__", result="failed"}[6h])) > 2
        for: 1m
        labels:
          severity: info
        annotations:
          summary: "Moves keep failing. doks-autoscaler pools says why."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalermovesfailing
      - alert: DOKSAutoscalerMovesStopped
        expr: >-
          doks_autoscaler_circuit_breaker_open{namespace="__NAMESPACE__"} == 1
          and on (instance) doks_autoscaler_active == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A moved pod did not become available, so no move evicts a serving pod. Run doks-autoscaler pools."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalermovesstopped
      - alert: DOKSAutoscalerRepairBlocked
        expr: >-
          doks_autoscaler_blocked_repairs{namespace="__NAMESPACE__"} > 0
          and on (instance) doks_autoscaler_active == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A node is due to be replaced, and its repair cannot begin. Run doks-autoscaler pools."
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerrepairblocked
      - alert: DOKSAutoscalerRequestBudgetLow
        expr: >-
          doks_autoscaler_api_rate_limit_remaining{namespace="__NAMESPACE__"} < 250
          and on (instance) doks_autoscaler_active == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The token's hourly requests are nearly spent. Give the autoscaler a token of its own.
          runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerrequestbudgetlow
