"""What oodguard does for a user. Each use case owns its transactions.

In the order in which a trace meets them:

arriving    ingest (files and connectors), logs, sources, receiving (HTTP), spool, rejected and
            drops all end in intake, the one door to the store (with repeats and misdated)
baselines   baselines, sampling, upgrading, rebaselining, warm_up, growing (and its daily_rhythm)
scoring     scoring, bulk (on an engine), rescoring, drift
watching    monitoring (with reading_order, tracks and reconciling), liveness, backtest, incidents,
            latest_calls, deploys, nearby_deploys, alerts, blind_spots/, dead_man
judging     selection (fills the queue), review, review_documents, feedback, verdicts, estimates,
            risk
asking      targets, probes/, audit/, lab, lab_patch
deciding    advice/, routing/, datasets/
showing     status, measures (metrics), export, report/, dashboard/, doctor/
privacy     redaction, textless, retention, forget/, tombstones, activity (the audit log)
running     workspace, new_settings, tokens, leases, backups
shared      apps, links, periods, storable
"""
