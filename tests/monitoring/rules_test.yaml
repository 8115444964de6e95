# Cases for `promtool test rules`. Every series has a sample a minute: `AxN` is N + 1 samples of A, `A+BxN` adds B
# each time, and `_xN` is N missed scrapes. A restart is `stale`, a gap, and the same totals under instance b.
rule_files: [../../helm/files/rules.yaml]
evaluation_interval: 1m
group_eval_order: [aos-runs, aos-operator]

tests:
  - name: the score's loss is per tier and policy, and absent with no stream
    interval: 1m
    input_series:
      - {series: 'aos_score_points{namespace="n",run="r",policy="p",tier="t",setting="isolated",instance="a"}', values: "90"}
      - {series: 'aos_score_points{namespace="n",run="r",policy="p",tier="t",setting="isolated",instance="b"}', values: "90"}
      - {series: 'aos_score_points{namespace="n",run="r",policy="p",tier="t",setting="stream",instance="a"}', values: "65"}
      - {series: 'aos_score_points{namespace="n",run="alone",tier="t",setting="isolated"}', values: "80"}
    promql_expr_test:
      - expr: namespace_run_policy_tier:aos_score_points:stream_minus_isolated
        eval_time: 0m
        exp_samples:
          - labels: 'namespace_run_policy_tier:aos_score_points:stream_minus_isolated{namespace="n",run="r",policy="p",tier="t"}'
            value: -25

  - name: the wait's percentile counts what the first scrape already held
    interval: 1m
    input_series:
      - {series: 'aos_task_wait_seconds_bucket{namespace="n",run="r",policy="p",tier="t",le="10"}', values: "90"}
      - {series: 'aos_task_wait_seconds_bucket{namespace="n",run="r",policy="p",tier="t",le="30"}', values: "100"}
      - {series: 'aos_task_wait_seconds_bucket{namespace="n",run="r",policy="p",tier="t",le="+Inf"}', values: "100"}
    promql_expr_test:
      - expr: namespace_run_policy_tier:aos_task_wait_seconds:p95
        eval_time: 0m
        exp_samples:
          - labels: 'namespace_run_policy_tier:aos_task_wait_seconds:p95{namespace="n",run="r",policy="p",tier="t"}'
            value: 20

  - name: tasks wait while cores idle, across a restart
    interval: 1m
    input_series:
      - {series: 'aos_queue_depth{namespace="n",run="r",policy="p",tier="t",trial="x",instance="a"}', values: "2x4 stale"}
      - {series: 'aos_queue_depth{namespace="n",run="r",policy="p",tier="t",trial="x",instance="b"}', values: "_x7 2x10"}
      - {series: 'aos_core_utilisation_ratio{namespace="n",run="r",policy="p",tier="t",trial="x",instance="a"}', values: "0.25x4 stale"}
      - {series: 'aos_core_utilisation_ratio{namespace="n",run="r",policy="p",tier="t",trial="x",instance="b"}', values: "_x7 0.25x10"}
      # Busy enough.
      - {series: 'aos_queue_depth{namespace="n",run="r",policy="p",tier="t",trial="busy"}', values: "2x17"}
      - {series: 'aos_core_utilisation_ratio{namespace="n",run="r",policy="p",tier="t",trial="busy"}', values: "0.31x17"}
      # Idle, but its queue emptied once.
      - {series: 'aos_queue_depth{namespace="n",run="r",policy="p",tier="t",trial="drained"}', values: "2x5 0 2x10"}
      - {series: 'aos_core_utilisation_ratio{namespace="n",run="r",policy="p",tier="t",trial="drained"}', values: "0.1x17"}
    alert_rule_test:
      - {alertname: AosTasksWaitWhileCoresIdle, eval_time: 9m}
      - alertname: AosTasksWaitWhileCoresIdle
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, namespace: "n", run: r, policy: p, tier: t, trial: x}
            exp_annotations:
              summary: Tasks of n/r wait while cores are idle
              description: >-
                Trial x uses 25% of its cores with tasks in its queue. The measurement is sound, but a policy that
                admits more than p may score higher. See `aosctl report r -n n` when the run ends.

  - name: a run stalls across a restart, unlike one that is slow, suspended, just resumed or finished
    interval: 1m
    input_series:
      - {series: 'aos_run_last_progress_timestamp_seconds{namespace="n",run="r",instance="a"}', values: "0x31 stale"}
      - {series: 'aos_run_last_progress_timestamp_seconds{namespace="n",run="r",instance="b"}', values: "_x35 0x5"}
      - {series: 'aos_run_phase{namespace="n",run="r",phase="Running"}', values: "1x40"}
      - {series: 'aos_run_phase{namespace="n",run="r",phase="Suspended"}', values: "0x40"}
      - {series: 'aos_run_last_progress_timestamp_seconds{namespace="n",run="slow"}', values: "0x33 2040x6"}
      - {series: 'aos_run_last_progress_timestamp_seconds{namespace="n",run="suspended"}', values: "0x40"}
      - {series: 'aos_run_phase{namespace="n",run="suspended",phase="Suspended"}', values: "1x40"}
      - {series: 'aos_run_last_progress_timestamp_seconds{namespace="n",run="resumed"}', values: "0x40"}
      - {series: 'aos_run_phase{namespace="n",run="resumed",phase="Suspended"}', values: "1x20 0x19"}
      - {series: 'aos_run_last_progress_timestamp_seconds{namespace="n",run="ended"}', values: "0x32 stale"}
      - {series: 'aos_run_phase{namespace="n",run="ended",phase="Failed"}', values: "0x32 1x7"}
    alert_rule_test:
      - {alertname: AosRunStalled, eval_time: 35m}
      - alertname: AosRunStalled
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", run: r}
            exp_annotations:
              summary: Run n/r has stalled
              description: >-
                None of its trials has journalled anything for 36m 0s. `aosctl explain r -n n` says what each is
                waiting for.

  - name: a run does not look stalled because the operator is away
    interval: 1m
    input_series:
      - {series: 'aos_run_last_progress_timestamp_seconds{namespace="n",run="r",instance="a"}', values: "0+60x5 stale"}
      - {series: 'aos_run_last_progress_timestamp_seconds{namespace="n",run="r",instance="b"}', values: "_x50 300 3060+60x9"}
    alert_rule_test:
      - {alertname: AosRunStalled, eval_time: 45m}
      - {alertname: AosRunStalled, eval_time: 50m}
      - {alertname: AosRunStalled, eval_time: 56m}

  - name: faults count when their series first appear, and not again at a restart
    interval: 1m
    input_series:
      - {series: 'aos_run_info{namespace="n",run="r",instance="a"}', values: "1x40 stale"}
      - {series: 'aos_trial_retries_total{namespace="n",run="r",reason="Evicted",instance="a"}', values: "_x20 1x20 stale"}
      - {series: 'aos_tasks_finished_total{namespace="n",run="r",outcome="InfrastructureError",instance="a"}', values: "_x20 1x20 stale"}
      - {series: 'aos_tasks_finished_total{namespace="n",run="r",outcome="TimedOut",instance="a"}', values: "0+1x40 stale"}
      # The new leader knows of the run before it has read the journals.
      - {series: 'aos_run_info{namespace="n",run="r",instance="b"}', values: "_x44 1x40"}
      - {series: 'aos_trial_retries_total{namespace="n",run="r",reason="Evicted",instance="b"}', values: "_x46 1x23 3x14"}
      - {series: 'aos_tasks_finished_total{namespace="n",run="r",outcome="InfrastructureError",instance="b"}', values: "_x46 1x38"}
    promql_expr_test:
      - expr: namespace_run:aos_infrastructure_faults:sum
        eval_time: 19m
        exp_samples: [{labels: 'namespace_run:aos_infrastructure_faults:sum{namespace="n",run="r"}', value: 0}]
      - expr: namespace_run:aos_infrastructure_faults:sum
        eval_time: 70m
        exp_samples: [{labels: 'namespace_run:aos_infrastructure_faults:sum{namespace="n",run="r"}', value: 4}]
      - expr: namespace_run:aos_infrastructure_faults:increase15m
        eval_time: 60m
        exp_samples: [{labels: 'namespace_run:aos_infrastructure_faults:increase15m{namespace="n",run="r"}', value: 0}]
    alert_rule_test:
      - {alertname: AosInfrastructureErrors, eval_time: 19m}
      - alertname: AosInfrastructureErrors
        eval_time: 20m
        exp_alerts: &two-faults
          - exp_labels: {severity: warning, namespace: "n", run: r}
            exp_annotations:
              summary: Infrastructure faults are invalidating tries of n/r
              description: >-
                Retried trials and tasks that ended as InfrastructureError in the last 15 minutes: 2. A trial that
                runs out of retries is excluded from the scores. `aosctl explain r -n n` groups the failures by reason.
      - {alertname: AosInfrastructureErrors, eval_time: 35m}
      - {alertname: AosInfrastructureErrors, eval_time: 46m}
      # The gap, and then the half-rebuilt total, are now 15 minutes ago.
      - {alertname: AosInfrastructureErrors, eval_time: 57m}
      - {alertname: AosInfrastructureErrors, eval_time: 60m}
      - {alertname: AosInfrastructureErrors, eval_time: 70m, exp_alerts: *two-faults}

  - name: a new run's faults count although its first scrape holds them, and once although two replicas do
    interval: 1m
    input_series:
      - {series: 'aos_operator_leader{instance="a"}', values: "1x25"}
      - {series: 'aos_run_info{namespace="n",run="r",instance="a"}', values: "_x20 1x5"}
      - {series: 'aos_trial_retries_total{namespace="n",run="r",reason="Evicted",instance="a"}', values: "_x20 2x5"}
      - {series: 'aos_trial_retries_total{namespace="n",run="r",reason="Evicted",instance="b"}', values: "_x20 2x5"}
    alert_rule_test:
      - {alertname: AosInfrastructureErrors, eval_time: 20m, exp_alerts: *two-faults}

  - name: a new Prometheus does not take old faults for new ones
    interval: 1m
    input_series:
      - {series: aos_operator_leader, values: "1x10"}
      - {series: 'aos_run_info{namespace="n",run="r"}', values: "1x10"}
      - {series: 'aos_trial_retries_total{namespace="n",run="r",reason="Evicted"}', values: "7x5 9x4"}
    alert_rule_test:
      - {alertname: AosInfrastructureErrors, eval_time: 5m}
      - {alertname: AosInfrastructureErrors, eval_time: 6m, exp_alerts: *two-faults}

  - name: throttling counts from a series' first value, holds through a restart, and then ends
    interval: 1m
    input_series:
      - {series: aos_operator_leader, values: "1x60"}
      - {series: 'aos_model_requests_total{namespace="n",run="r",result="throttled",instance="a"}', values: "_x20 10x1 stale"}
      - {series: 'aos_model_requests_total{namespace="n",run="r",result="throttled",instance="b"}', values: "_x24 0 10x35"}
      - {series: 'aos_model_requests_total{namespace="n",run="r",result="answered",instance="a"}', values: "_x20 10x1 stale"}
      - {series: 'aos_model_requests_total{namespace="n",run="r",result="answered",instance="b"}', values: "_x24 0 10x35"}
      - {series: 'aos_model_requests_total{namespace="n",run="r",policy="p",tier="t",result="answered"}', values: "_x20 20x40"}
      # Too small a share, and too few.
      - {series: 'aos_model_requests_total{namespace="n",run="share",result="throttled"}', values: "_x20 10x40"}
      - {series: 'aos_model_requests_total{namespace="n",run="share",result="answered"}', values: "_x20 91x40"}
      - {series: 'aos_model_requests_total{namespace="n",run="few",result="throttled"}', values: "_x20 4x40"}
    promql_expr_test:
      - expr: namespace_run_result:aos_model_requests:sum{run="r"}
        eval_time: 30m
        exp_samples:
          - {labels: 'namespace_run_result:aos_model_requests:sum{namespace="n",run="r",result="answered"}', value: 30}
          - {labels: 'namespace_run_result:aos_model_requests:sum{namespace="n",run="r",result="throttled"}', value: 10}
      - expr: namespace_run_result:aos_model_requests:increase15m{run="r",result="throttled"}
        eval_time: 30m
        exp_samples:
          - {labels: 'namespace_run_result:aos_model_requests:increase15m{namespace="n",run="r",result="throttled"}', value: 10}
      # The gap and the half-rebuilt total have passed through the start of the window by then.
      - expr: max(max_over_time(namespace_run_result:aos_model_requests:increase15m[10m]))
        eval_time: 45m
        exp_samples: [{labels: "{}", value: 0}]
    alert_rule_test:
      - {alertname: AosModelThrottled, eval_time: 24m}
      - alertname: AosModelThrottled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", run: r}
            exp_annotations:
              summary: The model endpoint is throttling n/r
              description: >-
                It throttled 25% of the requests of the last 15 minutes, which costs the agent time and can invalidate
                tries. Raise the endpoint's rate limit or lower the run's spec.parallelism. See `aosctl explain r -n n`.
      - {alertname: AosModelThrottled, eval_time: 35m}

  - name: a budget is nearly spent, through a restart, until it is raised
    interval: 1m
    input_series:
      - {series: 'aos_run_budget_usd{namespace="n",run="r",instance="a"}', values: "100x5 stale"}
      - {series: 'aos_model_cost_usd_total{namespace="n",run="r",instance="a"}', values: "40x5 stale"}
      - {series: 'aos_model_cost_usd_total{namespace="n",run="r",policy="p",tier="t",instance="a"}', values: "49x1 50x3 stale"}
      - {series: 'aos_run_budget_usd{namespace="n",run="r",instance="b"}', values: "_x9 100x2 200"}
      - {series: 'aos_model_cost_usd_total{namespace="n",run="r",instance="b"}', values: "_x9 40x3"}
      - {series: 'aos_model_cost_usd_total{namespace="n",run="r",policy="p",tier="t",instance="b"}', values: "_x9 50x3"}
      - {series: 'aos_run_phase{namespace="n",run="r",phase="Succeeded"}', values: "0x12"}
      - {series: 'aos_run_budget_usd{namespace="n",run="ended"}', values: "100x12"}
      - {series: 'aos_model_cost_usd_total{namespace="n",run="ended"}', values: "99x12"}
      - {series: 'aos_run_phase{namespace="n",run="ended",phase="Succeeded"}', values: "1x5 stale _x2 1x3"}
      - {series: 'aos_model_cost_usd_total{namespace="n",run="unlimited"}', values: "1000x12"}
    promql_expr_test:
      - expr: namespace_run:aos_model_cost_usd_per_budget:ratio
        eval_time: 10m
        exp_samples:
          - {labels: 'namespace_run:aos_model_cost_usd_per_budget:ratio{namespace="n",run="r"}', value: 0.9}
          - {labels: 'namespace_run:aos_model_cost_usd_per_budget:ratio{namespace="n",run="ended"}', value: 0.99}
    alert_rule_test:
      - {alertname: AosBudgetNearlySpent, eval_time: 1m}
      - alertname: AosBudgetNearlySpent
        eval_time: 2m
        exp_alerts: &nearly-spent
          - exp_labels: {severity: warning, namespace: "n", run: r}
            exp_annotations:
              summary: Run n/r has nearly spent its budget
              description: >-
                It has spent 90%. At 100% it is suspended, and the trials that are cut short must start again.
                Raise spec.budget.usd with `kubectl edit benchmarkrun r -n n`.
      - {alertname: AosBudgetNearlySpent, eval_time: 7m, exp_alerts: *nearly-spent}
      - {alertname: AosBudgetNearlySpent, eval_time: 12m}

  - name: the operator is down only when every replica is, and for longer than a restart
    interval: 1m
    input_series:
      - {series: 'up{job="aos-operator",namespace="aos-system",instance="a"}', values: "0x20"}
      - {series: 'up{job="aos-operator",namespace="aos-system",instance="b"}', values: "1x6 0x2 1 0x9"}
      - {series: 'up{job="aos-operator",namespace="second",instance="c"}', values: "1x20"}
      - {series: 'up{job="other",namespace="other"}', values: "0x20"}
    alert_rule_test:
      - {alertname: AosOperatorDown, eval_time: 6m}
      - {alertname: AosOperatorDown, eval_time: 9m}
      - alertname: AosOperatorDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: aos-system}
            exp_annotations:
              summary: No replica of aos-operator answers
              description: >-
                While it is down no trial starts and no result is stored. Find out why with
                `kubectl describe pods -A -l app.kubernetes.io/name=aos-operator`.
      - {alertname: AosOperatorAbsent, eval_time: 16m}

  - name: the target is absent for longer than it takes to replace a pod
    interval: 1m
    input_series:
      - {series: 'up{job="aos-operator",instance="a"}', values: "1x2 stale"}
      - {series: 'up{job="aos-operator",instance="b"}', values: "_x7 1x2 stale"}
      - {series: 'up{job="other"}', values: "1x20"}
    alert_rule_test:
      - {alertname: AosOperatorAbsent, eval_time: 6m}
      - alertname: AosOperatorAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: aos-operator}
            exp_annotations:
              summary: Prometheus has no target for aos-operator
              description: >-
                Either it has no pod, or it is not scraped as the job aos-operator. Check
                `kubectl get deployments,pods -A -l app.kubernetes.io/name=aos-operator`, and that Prometheus
                selects the ServiceMonitor's labels.

  - name: a standby and a handover are not the lack of a leader
    interval: 1m
    input_series:
      - {series: 'aos_operator_leader{instance="a"}', values: "1x6 0x13"}
      - {series: 'aos_operator_leader{instance="b"}', values: "0x8 1x1 0x9"}
    alert_rule_test:
      - {alertname: AosOperatorHasNoLeader, eval_time: 6m}
      - {alertname: AosOperatorHasNoLeader, eval_time: 8m}
      - alertname: AosOperatorHasNoLeader
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of aos-operator leads
              description: >-
                It is up, but no replica holds the Lease, so no run advances. Look for errors from the API server
                in the log of each pod of `kubectl get pods -A -l app.kubernetes.io/name=aos-operator`.

  - name: the store has less than 1 GiB left
    interval: 1m
    input_series:
      - {series: 'aos_operator_store_free_bytes{namespace="aos-system"}', values: "1073741824x6 536870912x6"}
    alert_rule_test:
      - {alertname: AosStoreNearlyFull, eval_time: 6m}
      - alertname: AosStoreNearlyFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: aos-system}
            exp_annotations:
              summary: The store of aos-operator is nearly full
              description: >-
                Its volume has 512MiB left, and no trial starts below 512MiB. Remove deleted runs with
                `aosctl prune --older-than-days N`, or enlarge the volume.
