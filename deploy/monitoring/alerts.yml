# `critical` means that the agent's calls suffer. `warning` means that only learning does.
groups:
  - name: outrigger
    rules:
      - alert: OutriggerDown
        expr: up{job="outrigger"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: It does not answer. If it is an agent's sidecar, that agent has no model.

      - alert: OutriggerCallsFail
        expr: |
          sum by (namespace, agent) (rate(outrigger_call_duration_seconds_count{outcome="error"}[5m]))
            / sum by (namespace, agent) (rate(outrigger_call_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of the agent's calls fail. Check the model server.

      - alert: OutriggerStoreClosed
        expr: outrigger_store_open == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Calls are forwarded but not recorded. The log says why.

      - alert: OutriggerCallsDropped
        expr: rate(outrigger_calls_dropped_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Some calls are not recorded. docs/recording.md explains each reason.

      - alert: OutriggerCheckpointFallsBack
        expr: rate(outrigger_checkpoint_fallbacks_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The model server keeps refusing a checkpoint. See `outrigger status`.

      - alert: OutriggerReplicaLacksCheckpoint
        expr: outrigger_replicas_ready < outrigger_replicas
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A replica lacks a checkpoint that is in service. See its courier's log.

      # The gauge is 0 outside a fleet.
      - alert: OutriggerFleetBehind
        expr: time() - (outrigger_fleet_synced_timestamp_seconds > 0) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Calls are over 10 minutes late on their way to the learner. Check the bucket.

      # The second part is for a first failure, before which the counter did not exist.
      - alert: OutriggerJobFailed
        expr: |
          increase(outrigger_runs_total{state="failed"}[1h]) > 0
            or (outrigger_runs_total{state="failed"} > 0 unless outrigger_runs_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: A job failed in the last hour. See `outrigger runs`.
