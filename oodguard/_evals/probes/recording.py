"""Probing stored traces, and putting the results into their assessments."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from oodguard._evals.probes.prober import Batch, Prober
from oodguard._evals.probes.stability.axis import features, reasons
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.probes.store import probes
from oodguard._evals.targets.store import replies
from oodguard._ingest.store.traces import StoredTrace
from oodguard._review.risk import update_risk


def stored_batch(prober: Prober, stored: Sequence[StoredTrace]) -> Batch:
    keys = [each.key for each in stored]
    if contexts := [each.trace.context for each in stored if each.trace.context]:
        with prober.workspace.database.read() as connection:
            contexts += probes.contexts(connection, prober.app, besides=keys)
    return Batch([each.trace for each in stored], keys, contexts)


def record(prober: Prober, by_key: Mapping[int, ProbeResult]) -> int:
    """Returns how many were kept. What the cap or a key cut short is left for a later run."""
    halted, now, kept = prober.runner.halted, datetime.now(UTC), []
    with prober.workspace.database.write() as connection:
        for key, result in sorted(by_key.items()):
            cut_short = not result.complete and halted and halted.code != "unavailable"
            if cut_short or not replies.hold_trace(connection, key):
                continue
            uncalibrated = result.axis is None and result.self_consistency is not None
            unanswered = result.variants and result.self_consistency is None
            finished = result.complete and not (uncalibrated or unanswered)
            probes.save(
                connection, prober.app, key, prober.runner.name, result, now, finished=finished
            )
            # The baseline's rows had all their repeats, so fewer could not be ranked among them.
            if result.axis and result.complete:
                probes.set_axis(connection, key, result.axis, reasons(result), features(result))
            kept.append(key)
        update_risk(connection, prober.app, kept)
    return len(kept)
