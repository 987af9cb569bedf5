"""The deploys that may have caused an incident."""

from datetime import timedelta

from sqlalchemy import Connection

from oodguard._core.periods import span_in_words
from oodguard._incidents.incident import Incident
from oodguard._incidents.store import deploys
from oodguard._incidents.store.deploys import Deploy
from oodguard._trace.records import Period

# A fault may wait out a weekend for the traffic that shows it.
_BEFORE_THE_ONSET = timedelta(days=3)
# A marker is often set when a rollout has ended, by when the alarm may have gone off.
_AFTER_THE_ALARM = timedelta(minutes=30)
# A team that deploys all day must still get a short alert.
_MOST = 5


def deploys_near(connection: Connection, incident: Incident) -> tuple[Deploy, ...]:
    """The nearest to the onset first. Going back to an earlier version after the alarm is last."""
    try:
        period = Period(incident.onset - _BEFORE_THE_ONSET, incident.opened_at + _AFTER_THE_ALARM)
    except OverflowError:
        return ()
    known = deploys.during(connection, incident.app, Period(until=period.until))
    before = [deploy.version for deploy in known if deploy.time <= incident.opened_at]
    replaced = set(before) - set(before[-1:])

    def unlikeliness(deploy: Deploy) -> tuple[bool, timedelta]:
        rollback = deploy.time > incident.opened_at and deploy.version in replaced
        return rollback, abs(deploy.time - incident.onset)

    return tuple(sorted((d for d in known if d.time in period), key=unlikeliness)[:_MOST])


def deploy_in_words(deploy: Deploy, incident: Incident) -> str:
    side = "before" if deploy.time <= incident.onset else "after"
    words = f"{deploy.version}, {span_in_words(abs(incident.onset - deploy.time))} {side} the onset"
    return words + " and after the alarm" * (deploy.time > incident.opened_at)
