rule_files: [rules.yaml]
tests:
  - name: a healthy leader beside a standby whose view is old
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'doks_autoscaler_listing_age_seconds{namespace="doks-autoscaler", instance="leader"}'
        values: 20x60
      - series: 'doks_autoscaler_pool_restricted{namespace="doks-autoscaler", instance="leader", pool="fixed", reason="not_enabled"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_target_nodes{namespace="doks-autoscaler", instance="leader", pool="fixed"}'
        values: 2x60
      - series: 'doks_autoscaler_pool_min_nodes{namespace="doks-autoscaler", instance="leader", pool="fixed"}'
        values: 2x60
      - series: 'doks_autoscaler_pool_max_nodes{namespace="doks-autoscaler", instance="leader", pool="fixed"}'
        values: 2x60
      - series: 'doks_autoscaler_changes_total{namespace="doks-autoscaler", instance="leader", pool="web", outcome="applied"}'
        values: 0+1x60
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="standby"}'
        values: 0x60
      - series: 'doks_autoscaler_listing_age_seconds{namespace="doks-autoscaler", instance="standby"}'
        values: 0+60x60
      - series: 'doks_autoscaler_pool_restricted{namespace="doks-autoscaler", instance="standby", pool="typo", reason="invalid_tags"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_restricted{namespace="doks-autoscaler", instance="standby", pool="gpu", reason="sold_out"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_target_nodes{namespace="doks-autoscaler", instance="standby", pool="full"}'
        values: 5x60
      - series: 'doks_autoscaler_pool_max_nodes{namespace="doks-autoscaler", instance="standby", pool="full"}'
        values: 5x60
      - series: 'doks_autoscaler_pool_min_nodes{namespace="doks-autoscaler", instance="standby", pool="full"}'
        values: 1x60
      - series: 'doks_autoscaler_api_rate_limit_remaining{namespace="doks-autoscaler", instance="standby"}'
        values: 10x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
  - name: the same trouble on the leader
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'doks_autoscaler_listing_age_seconds{namespace="doks-autoscaler", instance="leader"}'
        values: 0+60x60
      - series: 'doks_autoscaler_pool_restricted{namespace="doks-autoscaler", instance="leader", pool="typo", reason="invalid_tags"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_restricted{namespace="doks-autoscaler", instance="leader", pool="gpu", reason="sold_out"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_target_nodes{namespace="doks-autoscaler", instance="leader", pool="full"}'
        values: 5x60
      - series: 'doks_autoscaler_pool_max_nodes{namespace="doks-autoscaler", instance="leader", pool="full"}'
        values: 5x60
      - series: 'doks_autoscaler_pool_min_nodes{namespace="doks-autoscaler", instance="leader", pool="full"}'
        values: 1x60
      - series: 'doks_autoscaler_api_rate_limit_remaining{namespace="doks-autoscaler", instance="leader"}'
        values: 10x60
      - series: 'doks_autoscaler_changes_total{namespace="doks-autoscaler", instance="leader", pool="web", outcome="unknown"}'
        values: 0+1x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerListingStale"}', value: 1}
          - {labels: '{alertname="DOKSAutoscalerPoolMisconfigured", pool="typo"}', value: 1}
          - {labels: '{alertname="DOKSAutoscalerPoolBlocked", pool="gpu"}', value: 1}
          - {labels: '{alertname="DOKSAutoscalerPoolAtMax", pool="full"}', value: 1}
          - {labels: '{alertname="DOKSAutoscalerChangesFailing", pool="web"}', value: 1}
          - {labels: '{alertname="DOKSAutoscalerRequestBudgetLow"}', value: 1}
  - name: a standby that never wins the lease
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="standby"}'
        values: 0x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerDown"}', value: 1}
          - {labels: '{alertname="DOKSAutoscalerLoopStopped"}', value: 1}
  - name: the only replica is gone
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x10
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerDown"}', value: 1}
  - name: every loop fails
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'cluster_autoscaler_function_duration_seconds_count{namespace="doks-autoscaler", instance="ca", function="main"}'
        values: 0+6x60
      - series: 'cluster_autoscaler_errors_total{namespace="doks-autoscaler", instance="ca", type="internalError"}'
        values: 0+6x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerLoopFailing"}', value: 1}
  - name: a loop fails now and then, beside a standby that knows nothing of safety
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'cluster_autoscaler_function_duration_seconds_count{namespace="doks-autoscaler", instance="ca", function="main"}'
        values: 0+6x60
      - series: 'cluster_autoscaler_errors_total{namespace="doks-autoscaler", instance="ca", type="internalError"}'
        values: 0+1x60
      - series: 'cluster_autoscaler_cluster_safe_to_autoscale{namespace="doks-autoscaler", instance="ca"}'
        values: 1x60
      - series: 'cluster_autoscaler_cluster_safe_to_autoscale{namespace="doks-autoscaler", instance="standby"}'
        values: 0x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
  - name: too many nodes are unready
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'cluster_autoscaler_function_duration_seconds_count{namespace="doks-autoscaler", instance="ca", function="main"}'
        values: 0+6x60
      - series: 'cluster_autoscaler_cluster_safe_to_autoscale{namespace="doks-autoscaler", instance="ca"}'
        values: 0x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerClusterUnsafe"}', value: 1}
  - name: the budget keeps a pool at zero while pods wait
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_restricted{namespace="doks-autoscaler", instance="leader", pool="gpu", reason="budget"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_target_nodes{namespace="doks-autoscaler", instance="leader", pool="gpu"}'
        values: 0x60
      - series: 'doks_autoscaler_pool_min_nodes{namespace="doks-autoscaler", instance="leader", pool="gpu"}'
        values: 0x60
      - series: 'doks_autoscaler_pool_max_nodes{namespace="doks-autoscaler", instance="leader", pool="gpu"}'
        values: 0x60
      - series: 'cluster_autoscaler_unschedulable_pods_count{namespace="doks-autoscaler", instance="ca", type="unschedulable"}'
        values: 2x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerPodsUnschedulable"}', value: 1}
          - {labels: '{alertname="DOKSAutoscalerBudgetBlocksPods", pool="gpu"}', value: 1}
  - name: the same while none waits
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_restricted{namespace="doks-autoscaler", instance="leader", pool="gpu", reason="budget"}'
        values: 1x60
      - series: 'doks_autoscaler_pool_target_nodes{namespace="doks-autoscaler", instance="leader", pool="gpu"}'
        values: 0x60
      - series: 'doks_autoscaler_pool_min_nodes{namespace="doks-autoscaler", instance="leader", pool="gpu"}'
        values: 0x60
      - series: 'doks_autoscaler_pool_max_nodes{namespace="doks-autoscaler", instance="leader", pool="gpu"}'
        values: 0x60
      - series: 'cluster_autoscaler_unschedulable_pods_count{namespace="doks-autoscaler", instance="ca", type="unschedulable"}'
        values: 0x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
  - name: moves fail
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'doks_autoscaler_moves_total{namespace="doks-autoscaler", instance="leader", result="failed"}'
        values: 0+1x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerMovesFailing"}', value: 1}
  - name: the circuit breaker opens and closes, beside a standby that last saw it open
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'doks_autoscaler_circuit_breaker_open{namespace="doks-autoscaler", instance="leader"}'
        values: 0x9 1x10 0x40
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="standby"}'
        values: 0x60
      - series: 'doks_autoscaler_circuit_breaker_open{namespace="doks-autoscaler", instance="standby"}'
        values: 1x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerMovesStopped"}', value: 1}
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
  - name: the loop stops, and the list ages
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x10 0x50
      - series: 'doks_autoscaler_listing_age_seconds{namespace="doks-autoscaler", instance="leader"}'
        values: 0+60x60
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerDown"}', value: 1}
          - {labels: '{alertname="DOKSAutoscalerLoopStopped"}', value: 1}

  - name: a pool has lost its tags
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x10
      - series: 'doks_autoscaler_pool_tags_lost{namespace="doks-autoscaler", instance="leader", pool="web"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: DOKSAutoscalerPoolLostItsTags
        exp_alerts:
          - exp_labels: {severity: warning, namespace: doks-autoscaler, instance: leader, pool: web}
            exp_annotations:
              summary: "Pool web has lost its tags, perhaps to a Terraform apply, and nothing scales it. Run doks-autoscaler doctor."
              runbook_url: https://github.com/doks-autoscaler/doks-autoscaler/blob/main/docs/alerts.md#doksautoscalerpoollostitstags
  - name: a repair waits for a moment, and later for long
    interval: 1m
    input_series:
      - series: 'doks_autoscaler_active{namespace="doks-autoscaler", instance="leader"}'
        values: 1x60
      - series: 'doks_autoscaler_blocked_repairs{namespace="doks-autoscaler", instance="leader"}'
        values: 1x9 0x10 1x40
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="DOKSAutoscalerRepairBlocked"}', value: 1}
