"""Probing stored traces, and putting the results into their assessments."""

from collections.abc import Sequence
from datetime import UTC, datetime

from oodguard._probes.axis import features, reasons
from oodguard._probes.results import ProbeResult
from oodguard._store import probes, replies
from oodguard._store.traces import StoredTrace
from oodguard._usecases.probes.prober import Prober
from oodguard._usecases.risk import update_risk


def other_contexts(prober: Prober, stored: Sequence[StoredTrace]) -> list[str]:
    own = [each.trace.context for each in stored if each.trace.context]
    if not own:
        return []
    with prober.workspace.database.read() as connection:
        return own + probes.contexts(connection, prober.app, [each.key for each in stored])


def probe_stored(prober: Prober, stored: Sequence[StoredTrace]) -> list[ProbeResult]:
    traces, keys = [each.trace for each in stored], [each.key for each in stored]
    return prober.probe(traces, keys, other_contexts(prober, stored))


def record(prober: Prober, stored: Sequence[StoredTrace], results: Sequence[ProbeResult]) -> int:
    """Returns how many were kept. What the cap or a key cut short is left for a later run."""
    halted, now, kept = prober.runner.halted, datetime.now(UTC), []
    with prober.workspace.database.write() as connection:
        for each, result in sorted(zip(stored, results, strict=True), key=lambda pair: pair[0].key):
            cut_short = not result.complete and halted and halted.code != "unavailable"
            if cut_short or not replies.hold_trace(connection, each.key):
                continue
            uncalibrated = result.axis is None and result.self_consistency is not None
            finished = result.complete and not uncalibrated
            probes.save(connection, each, prober.runner.name, result, now, finished=finished)
            # The baseline's rows had all their repeats, so fewer could not be ranked among them.
            if result.axis and result.complete:
                probes.set_axis(
                    connection, each.key, result.axis, reasons(result), features(result)
                )
            kept.append(each.key)
        update_risk(connection, prober.app, kept)
    return len(kept)
