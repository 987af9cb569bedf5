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

      - alert: OodguardNotWatching
        expr: max by (app, reason) (oodguard_blind_spots{severity="page"} or oodguard_blind_spots{reason="worker"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "oodguard would miss an incident: {{ $labels.reason }}."
          description: Run `oodguard doctor` on its host.

      - alert: OodguardBlindSpot
        expr: max by (app, reason) (oodguard_blind_spots{severity="ticket", reason!="drops"})
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "A part of oodguard needs mending: {{ $labels.reason }}."
          description: Run `oodguard doctor` on its host.

      - alert: OodguardLosingCalls
        # The second half is for a new app, whose series may start at a loss.
        expr: >
          max by (app, reason) (
            increase(oodguard_sdk_dropped_calls_total[15m]) > 0
            or (
              (oodguard_sdk_dropped_calls_total > 0 unless oodguard_sdk_dropped_calls_total offset 15m)
              and on (instance) oodguard_build_info offset 15m
            )
          )
        labels: {severity: ticket}
        annotations:
          summary: "The SDK in {{ $labels.app }} is losing calls: {{ $labels.reason }}."

      - alert: OodguardRefusingRequests
        expr: max by (route) (rate(oodguard_http_responses_total{status=~"5.."}[5m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The API keeps refusing {{ $labels.route }}. Check the database.
