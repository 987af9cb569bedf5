# Alerts on oodguard's own health. Drift is left to its monitors, whose false-alarm rate is
# controlled: a threshold on the flag rate here would page for a retry storm.
groups:
  - name: oodguard
    rules:
      - alert: OodguardDown
        expr: absent(oodguard_build_info)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: oodguard cannot be scraped, so nothing is watching the models.
          description: Run `oodguard doctor` on its host.

      - alert: OodguardWorkerSilent
        expr: time() - max by (part) (oodguard_heartbeat_timestamp_seconds{part=~"scoring|monitors|alerts"}) > 300
        for: 2m
        labels: {severity: page}
        annotations:
          summary: The worker has not run {{ $labels.part }} for 5 minutes.

      - alert: OodguardPartFailing
        expr: max by (part) (oodguard_part_failing) == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.part }} keeps failing. `oodguard status` gives the error."

      - alert: OodguardBacklog
        expr: max by (app) (oodguard_backlog_age_seconds and oodguard_baseline_version > 0) > 900
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Traces of {{ $labels.app }} have waited over 15 minutes. Add a worker.

      - alert: OodguardLosingCalls
        expr: max by (app, reason) (increase(oodguard_sdk_dropped_calls_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "The SDK in {{ $labels.app }} is losing calls: {{ $labels.reason }}."

      - alert: OodguardRefusingRequests
        expr: max by (route) (rate(oodguard_http_responses_total{status=~"5.."}[5m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The API keeps refusing {{ $labels.route }}. Check the database.
