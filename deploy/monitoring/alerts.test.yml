# For `promtool test rules`. Each alert has a case that fires it, and a near miss.
rule_files: [alerts.yml]

tests:
  - name: lasting faults fire
    interval: 1m
    input_series:
      - { series: 'up{job="outrigger"}', values: 0x30 }
      - { series: 'outrigger_call_duration_seconds_count{agent="a", outcome="error"}', values: 0+10x30 }
      - { series: 'outrigger_call_duration_seconds_count{agent="a", outcome="ok"}', values: 0+90x30 }
      - { series: outrigger_store_open, values: 0x30 }
      - { series: 'outrigger_calls_dropped_total{reason="store"}', values: 0+1x30 }
      - { series: outrigger_checkpoint_fallbacks_total, values: 0+1x30 }
      - { series: outrigger_replicas, values: 3x30 }
      - { series: outrigger_replicas_ready, values: 2x30 }
      - { series: outrigger_fleet_synced_timestamp_seconds, values: 1x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="OutriggerDown"}', value: 1 }
          - { labels: '{alertname="OutriggerCallsFail"}', value: 1 }
          - { labels: '{alertname="OutriggerStoreClosed"}', value: 1 }
          - { labels: '{alertname="OutriggerCallsDropped"}', value: 1 }
          - { labels: '{alertname="OutriggerCheckpointFallsBack"}', value: 1 }
          - { labels: '{alertname="OutriggerReplicaLacksCheckpoint"}', value: 1 }
          - { labels: '{alertname="OutriggerFleetBehind"}', value: 1 }

  - name: restarts, single faults and a sidecar with no fleet never fire
    interval: 1m
    input_series:
      - { series: 'up{job="outrigger"}', values: 1x9 0 1x20 }
      - { series: 'up{job="other"}', values: 0x30 }
      - { series: 'outrigger_call_duration_seconds_count{agent="a", outcome="error"}', values: 0+4x30 }
      - { series: 'outrigger_call_duration_seconds_count{agent="a", outcome="ok"}', values: 0+96x30 }
      - { series: outrigger_store_open, values: 0x2 1x27 }
      - { series: 'outrigger_calls_dropped_total{reason="too_large"}', values: 0x9 1x20 }
      - { series: outrigger_checkpoint_fallbacks_total, values: 0x9 5x20 }
      - { series: outrigger_replicas, values: 3x30 }
      - { series: outrigger_replicas_ready, values: 2x9 3x20 }
      - { series: 'outrigger_fleet_synced_timestamp_seconds{instance="in-step"}', values: 1+60x30 }
      - { series: 'outrigger_fleet_synced_timestamp_seconds{instance="alone"}', values: 0x30 }
      - { series: 'outrigger_runs_total{job_name="mine", state="done"}', values: 0+1x30 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 30m, exp_samples: [] }

  - name: a failed job fires for an hour, even if it is the first
    interval: 1m
    input_series:
      - { series: 'outrigger_runs_total{job_name="first", state="failed"}', values: _x100 1x20 }
      - { series: 'outrigger_runs_total{job_name="again", state="failed"}', values: 1x99 2x20 }
      - { series: 'outrigger_runs_total{job_name="long-ago", state="failed"}', values: 1x120 }
    promql_expr_test:
      - expr: count by (job_name) (ALERTS{alertname="OutriggerJobFailed", alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - { labels: '{job_name="first"}', value: 1 }
          - { labels: '{job_name="again"}', value: 1 }
