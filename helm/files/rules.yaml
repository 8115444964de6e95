# A plain Prometheus rule file, which the chart also wraps in a PrometheusRule.
#
# A run's totals are rebuilt when the operator restarts. They vanish for a while, come back under another
# instance, and may be served by two replicas at once. So these rules take the max over replicas before they
# sum, and look back over a window to bridge the gap.
groups:
  - name: aos-runs
    rules:
      - record: namespace_run_policy_tier:aos_score_points:stream_minus_isolated
        expr: |
          max by (namespace, run, policy, tier) (aos_score_points{setting="stream"})
          - max by (namespace, run, policy, tier) (aos_score_points{setting="isolated"})

      # These cover the whole run so far.
      - record: namespace_run_policy_tier:aos_task_wait_seconds:p95
        expr: |
          histogram_quantile(0.95, max by (namespace, run, policy, tier, le) (aos_task_wait_seconds_bucket))

      - record: namespace_run:aos_model_cost_usd_per_budget:ratio
        expr: |
          sum by (namespace, run) (
            max by (namespace, run, policy, tier) (max_over_time(aos_model_cost_usd_total[10m]))
          )
          / max by (namespace, run) (max_over_time(aos_run_budget_usd[10m]))

      - record: namespace_run:aos_infrastructure_faults:sum
        expr: |
          sum by (namespace, run) (
            max by (namespace, run, policy, tier, reason) (aos_trial_retries_total)
            or max by (namespace, run, policy, tier, outcome) (
              aos_tasks_finished_total{outcome="InfrastructureError"}
            )
          )
          or 0 * max by (namespace, run) (aos_run_info)

      # increase() misses a series that first appears above 0, and counts a rebuilt total twice. This subtracts
      # the highest total seen up to 15 minutes ago. If there was none, it subtracts 0 when a leader was being
      # scraped then, since the run must be new, and otherwise the lowest total seen since.
      - record: namespace_run:aos_infrastructure_faults:increase15m
        expr: |
          clamp_min(
            max_over_time(namespace_run:aos_infrastructure_faults:sum[15m])
            - (
              max_over_time(namespace_run:aos_infrastructure_faults:sum[1h] offset 15m)
              or (
                0 * max_over_time(namespace_run:aos_infrastructure_faults:sum[15m])
                and on () max_over_time(aos_operator_leader[1h] offset 15m) == 1
              )
              or min_over_time(namespace_run:aos_infrastructure_faults:sum[15m])
            ),
            0
          )

      - record: namespace_run_result:aos_model_requests:sum
        expr: |
          sum by (namespace, run, result) (
            max by (namespace, run, policy, tier, result) (aos_model_requests_total)
          )

      # The increase is computed in the same way as for the faults above.
      - record: namespace_run_result:aos_model_requests:increase15m
        expr: |
          clamp_min(
            max_over_time(namespace_run_result:aos_model_requests:sum[15m])
            - (
              max_over_time(namespace_run_result:aos_model_requests:sum[1h] offset 15m)
              or (
                0 * max_over_time(namespace_run_result:aos_model_requests:sum[15m])
                and on () max_over_time(aos_operator_leader[1h] offset 15m) == 1
              )
              or min_over_time(namespace_run_result:aos_model_requests:sum[15m])
            ),
            0
          )

      # The AOS-Bench paper found this in agents that manage their own queue. It is a result, not a fault.
      - alert: AosTasksWaitWhileCoresIdle
        expr: |
          max by (namespace, run, policy, tier, trial) (avg_over_time(aos_core_utilisation_ratio[5m])) < 0.3
          and min by (namespace, run, policy, tier, trial) (min_over_time(aos_queue_depth[5m])) > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: Tasks of {{ $labels.namespace }}/{{ $labels.run }} wait while cores are idle
          description: >-
            Trial {{ $labels.trial }} uses {{ $value | humanizePercentage }} of its cores with tasks in its
            queue. The measurement is sound, but a policy that admits more than {{ $labels.policy }} may score
            higher. See `aosctl report {{ $labels.run }} -n {{ $labels.namespace }}` when the run ends.

      # A slow grader or image pull can be silent for many minutes. A run that was just resumed gets the same
      # grace period.
      - alert: AosRunStalled
        expr: |
          time() - max by (namespace, run) (max_over_time(aos_run_last_progress_timestamp_seconds[10m])) > 1800
          unless on (namespace, run) max_over_time(aos_run_phase{phase=~"Suspended|Succeeded|Failed|Cancelled"}[30m]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Run {{ $labels.namespace }}/{{ $labels.run }} has stalled
          description: >-
            None of its trials has journalled anything for {{ $value | humanizeDuration }}.
            `aosctl explain {{ $labels.run }} -n {{ $labels.namespace }}` says what each is waiting for.

      - alert: AosInfrastructureErrors
        expr: namespace_run:aos_infrastructure_faults:increase15m > 0
        labels:
          severity: warning
        annotations:
          summary: Infrastructure faults are invalidating tries of {{ $labels.namespace }}/{{ $labels.run }}
          description: >-
            Retried trials and tasks that ended as InfrastructureError in the last 15 minutes: {{ $value }}.
            A trial that runs out of retries is excluded from the scores.
            `aosctl explain {{ $labels.run }} -n {{ $labels.namespace }}` groups the failures by reason.

      - alert: AosModelThrottled
        expr: |
          sum by (namespace, run) (namespace_run_result:aos_model_requests:increase15m{result="throttled"} >= 5)
          / sum by (namespace, run) (namespace_run_result:aos_model_requests:increase15m)
          > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The model endpoint is throttling {{ $labels.namespace }}/{{ $labels.run }}
          description: >-
            It throttled {{ $value | humanizePercentage }} of the requests of the last 15 minutes, which costs
            the agent time and can invalidate tries. Raise the endpoint's rate limit or lower the run's
            spec.parallelism. See `aosctl explain {{ $labels.run }} -n {{ $labels.namespace }}`.

      - alert: AosBudgetNearlySpent
        expr: |
          namespace_run:aos_model_cost_usd_per_budget:ratio >= 0.9
          unless on (namespace, run) max_over_time(aos_run_phase{phase=~"Succeeded|Failed|Cancelled"}[10m]) == 1
        labels:
          severity: warning
        annotations:
          summary: Run {{ $labels.namespace }}/{{ $labels.run }} has nearly spent its budget
          description: >-
            It has spent {{ $value | humanizePercentage }}. At 100% it is suspended, and the trials that are
            cut short must start again. Raise spec.budget.usd with
            `kubectl edit benchmarkrun {{ $labels.run }} -n {{ $labels.namespace }}`.

  # Here `namespace` is the operator's own. A static scrape target may have none.
  - name: aos-operator
    rules:
      - alert: AosOperatorDown
        expr: max by (namespace) (up{job="aos-operator"}) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of aos-operator answers
          description: >-
            While it is down no trial starts and no result is stored. Find out why with
            `kubectl describe pods -A -l app.kubernetes.io/name=aos-operator`.

      - alert: AosOperatorAbsent
        expr: absent(up{job="aos-operator"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus has no target for aos-operator
          description: >-
            Either it has no pod, or it is not scraped as the job aos-operator. Check
            `kubectl get deployments,pods -A -l app.kubernetes.io/name=aos-operator`, and that Prometheus
            selects the ServiceMonitor's labels.

      - alert: AosOperatorHasNoLeader
        expr: max by (namespace) (aos_operator_leader) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of aos-operator leads
          description: >-
            It is up, but no replica holds the Lease, so no run advances. Look for errors from the API server
            in the log of each pod of `kubectl get pods -A -l app.kubernetes.io/name=aos-operator`.

      - alert: AosStoreNearlyFull
        expr: min by (namespace) (aos_operator_store_free_bytes) < 2 ^ 30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The store of aos-operator is nearly full
          description: >-
            Its volume has {{ $value | humanize1024 }}B left, and no trial starts below 512MiB. Remove
            deleted runs with `aosctl prune --older-than-days N`, or enlarge the volume.
