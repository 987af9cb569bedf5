"""Incidents, the deploys near them, and the alerts that tell of them.

Whatever finds a change calls `incidents`, which stores it and puts its alerts in the outbox in one
transaction. `alerts` delivers them through the `channels`.
"""
