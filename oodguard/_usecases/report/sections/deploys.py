"""The deploys of the period, each with the incidents that began soon after."""

from datetime import timedelta
from itertools import zip_longest

from oodguard._reports.blocks import Block, Section, Sentence, Table
from oodguard._reports.wording import UNKNOWN, counted, plain
from oodguard._store import deploys, incidents
from oodguard._usecases.report.scope import Scope

_MOST_SHOWN = 10
_SOON = timedelta(hours=6)
# An onset is an estimate, and may fall a little before its cause.
_SLACK = timedelta(minutes=15)


def section(scope: Scope) -> Section:
    span = scope.span
    with scope.workspace.database.read() as connection:
        found = deploys.during(connection, scope.app, span.period)
        before = deploys.during(connection, scope.app, span.previous.period)
        changes = incidents.during(connection, scope.app, span.period)
    text = f"{counted(len(found), 'deploy')} {span.this}, and {len(before):,} {span.last}."
    if not found and not before:
        text = "None was marked. `oodguard deploy VERSION` marks one."
    rows = []
    for deploy, following in zip_longest(found, found[1:]):
        end = min(deploy.time + _SOON, following.time) if following else deploy.time + _SOON
        ids = [str(each.id) for each in changes if deploy.time <= each.onset + _SLACK < end]
        what = ": ".join(filter(None, (plain(deploy.version, 40), plain(deploy.note or "", 120))))
        rows.append((span.when(deploy.time), what, ", ".join(ids) or UNKNOWN))
    blocks: list[Block] = [Sentence(text)]
    if rows:
        ranked = sorted(range(len(rows)), key=lambda row: (rows[row][-1] == UNKNOWN, -row))
        shown = tuple(rows[row] for row in sorted(ranked[:_MOST_SHOWN]))
        blocks.append(Table("", ("When", "Version", "Incident soon after"), shown))
    if len(rows) > _MOST_SHOWN:
        blocks.append(Sentence("These are the latest, and those before an incident.", aside=True))
    return Section("deploys", "Deploys", tuple(blocks))
