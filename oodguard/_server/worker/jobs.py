"""What the worker does."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from oodguard._admin.blind_spots.dead_man import ping_if_healthy
from oodguard._admin.blind_spots.watchdog import Watchdog
from oodguard._admin.packing import pack_old_rows
from oodguard._admin.rescoring import rescore_revised
from oodguard._admin.retention import Retention
from oodguard._admin.textless import drop_text
from oodguard._core.workspace import Workspace
from oodguard._drift.growing import Growth
from oodguard._drift.watching import Monitors
from oodguard._evals.judges.worker import judge_in_turn
from oodguard._evals.opinions.worker import ask_in_turn
from oodguard._evals.probes.worker import probe_in_turn
from oodguard._incidents.alerts import deliver_due
from oodguard._ingest.spool import drain_spool
from oodguard._ingest.tracing import expire_steps
from oodguard._review.risk import learn_risk
from oodguard._review.selection import fill_queues
from oodguard._scoring.assessing import load_model, score_in_turn
from oodguard._scoring.loaded import check_room
from oodguard._scoring.pace import Pace
from oodguard._scoring.warm_up import WarmUp
from oodguard._tuning.routing.learning import RouterLearning, embed_before_text_goes

Work = Callable[[Workspace], int]
"""Does a bounded piece of work, and returns 0 when there was none."""


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    step: Work
    pause: float = 1
    """How many poll intervals to rest when idle."""


def jobs(score: Work | None = None, monitor: Work | None = None) -> list[Job]:
    """In the order in which a trace passes through them."""
    return [
        Job("spool", drain_spool),
        Job("spans", expire_steps, pause=10),
        Job("model", load_model, pause=10),
        Job("memory", check_room, pause=10),
        Job("routed_prompts", embed_before_text_goes),
        Job("warm_up", WarmUp(), pause=3),
        Job("scoring", score or partial(score_in_turn, paces=defaultdict(Pace))),
        Job("revised", rescore_revised),
        Job("monitors", monitor or Monitors()),
        Job("growth", Growth(), pause=60),
        Job("alerts", deliver_due),
        Job("probes", probe_in_turn, pause=10),
        Job("judges", judge_in_turn, pause=10),
        Job("opinions", ask_in_turn, pause=5),
        Job("risk", learn_risk, pause=30),
        Job("router", RouterLearning(), pause=15),
        Job("review", fill_queues, pause=30),
        Job("text", drop_text),
        Job("retention", Retention(), pause=60),
        Job("packing", pack_old_rows),
        Job("watchdog", Watchdog(), pause=10),
        Job("dead_man", ping_if_healthy, pause=60),
    ]
