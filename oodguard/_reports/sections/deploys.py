"""The deploys of the period, each with the incidents that it is near."""

from collections import defaultdict

from oodguard._core.documents.blocks import Block, Section, Sentence, Table
from oodguard._core.formatting import UNKNOWN, counted, plain
from oodguard._incidents.nearby_deploys import deploys_near
from oodguard._incidents.store import deploys, incidents
from oodguard._incidents.store.deploys import Deploy
from oodguard._reports.scope import ReportScope

_MOST_SHOWN = 10


def section(scope: ReportScope) -> Section:
    span, near = scope.span, defaultdict(list)
    with scope.workspace.database.read() as connection:
        found = deploys.during(connection, scope.app, span.period)
        before = deploys.during(connection, scope.app, span.previous.period)
        for incident in incidents.during(connection, scope.app, span.period):
            for deploy in deploys_near(connection, incident):
                near[deploy].append(str(incident.id))
    text = f"{counted(len(found), 'deploy')} {span.this}, and {len(before):,} {span.last}."
    if not found:
        text = f"None {span.this}." if before else "None is marked; see `oodguard deploy mark`."
    blocks: list[Block] = [Sentence(text)]
    if found:
        chosen = sorted(found, key=lambda deploy: deploy in near)[-_MOST_SHOWN:]
        rows = tuple(
            (span.when(deploy.time), _name(deploy), ", ".join(near.get(deploy, [UNKNOWN])))
            for deploy in sorted(chosen, key=lambda deploy: deploy.time)
        )
        blocks.append(Table("", ("When", "Version", "Near incident"), rows))
    if len(found) > _MOST_SHOWN:
        blocks.append(Sentence("These are the latest, and those near an incident.", aside=True))
    return Section("deploys", "Deploys", tuple(blocks))


def _name(deploy: Deploy) -> str:
    return plain(deploy.version, 40) + (f": {plain(deploy.note, 120)}" if deploy.note else "")
