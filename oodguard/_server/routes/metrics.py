"""Prometheus metrics. They come from the database, so every API process gives the same ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from typing import Any

from fastapi import Response
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oodguard._admin.metrics import AppMeasures, Metrics, measure
from oodguard._core.settings.access import Scope
from oodguard._ingest.drops import MENDS, is_lost, known_reason
from oodguard._server.guarded import OpenWorkspace, guarded_router
from oodguard._version import __version__

router = guarded_router(Scope.METRICS, reads=())

_TEXT = {"content": {"text/plain": {"schema": {"type": "string"}}}}
_TOTALS = {
    "received": ("traces_received_total", "Traces stored."),
    "scored": ("traces_scored_total", "Traces scored."),
    "flagged": ("traces_flagged_total", "Traces flagged as unlike the baseline."),
    "with_reasoning": ("traces_with_reasoning_total", "Scored traces that have reasoning text."),
    "reasoning_words": ("reasoning_words_total", "Words of reasoning in those traces."),
}
_SPLIT_TOTALS = {
    "flagged.": ("axis_flags_total", "Flagged traces that are unusual on an axis.", "axis"),
    "check.": ("failed_checks_total", "Traces that failed a check.", "check"),
}


@router.get("/metrics", response_class=Response, responses={200: _TEXT})
def metrics(workspace: OpenWorkspace) -> Response:
    """Counts, backlog and heartbeats, in Prometheus's text format."""
    text = generate_latest(_Snapshot(measure(workspace), datetime.now(UTC)))
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


@dataclass(frozen=True)
class _Snapshot(Collector):
    measures: Metrics
    now: datetime

    def collect(self) -> Iterable[Metric]:
        yield from _traffic(self.measures.apps)
        yield from _state(self.measures.apps, self.now)
        yield from _drops(self.measures)
        yield from _processes(self.measures)
        yield _blind_spots(self.measures)


def _traffic(apps: list[AppMeasures]) -> Iterator[Metric]:
    for total, (name, meaning) in _TOTALS.items():
        yield _family(name, meaning, "app", {(app.name,): app.totals[total] for app in apps})
    for prefix, (name, meaning, label) in _SPLIT_TOTALS.items():
        values = {
            (app.name, total.removeprefix(prefix)): value
            for app in apps
            for total, value in app.totals.items()
            if total.startswith(prefix)
        }
        yield _family(name, meaning, f"app {label}", values)


def _state(apps: list[AppMeasures], now: datetime) -> Iterator[Metric]:
    gauges: dict[tuple[str, str], list[float | None]] = {
        ("traces_waiting", "Traces that wait to be scored."): [app.backlog.waiting for app in apps],
        ("traces_deferred", "Those of them that a sample of live traffic left for later."): [
            app.backlog.deferred for app in apps
        ],
        ("scored_ratio", "The share of the latest live traces that is scored."): [
            app.scored_share for app in apps
        ],
        ("traces_set_aside", "Traces that could not be scored."): [
            app.backlog.set_aside for app in apps
        ],
        ("rejected_rows", "Rows that could not be read, and are kept."): [
            app.rejected for app in apps
        ],
        ("backlog_age_seconds", "How long the oldest waiting trace has waited."): [
            max(0, (now - (app.backlog.oldest or now)).total_seconds()) for app in apps
        ],
        ("last_received_timestamp_seconds", "When a trace last arrived."): [
            app.last_received.timestamp() if app.last_received else None for app in apps
        ],
        ("baseline_version", "The active baseline, or 0 while the app warms up."): [
            app.baseline.version if app.baseline else 0 for app in apps
        ],
        ("baseline_provisional", "1 if the active baseline is provisional."): [
            app.baseline.provisional if app.baseline else None for app in apps
        ],
        ("expected_flag_ratio", "The largest share of usual traffic that is flagged."): [
            app.baseline.flag_rate if app.baseline else None for app in apps
        ],
    }
    for (name, meaning), values in gauges.items():
        by_app = {(app.name,): value for app, value in zip(apps, values, strict=True)}
        yield _family(name, meaning, "app", by_app)


def _drops(measures: Metrics) -> Iterator[Metric]:
    # Clients choose both labels, so those that are not known are folded into one.
    apps = {app.name for app in measures.apps}
    lost, unchecked = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    # Prometheus sees no increase in a series that starts at its first loss.
    zeros = dict.fromkeys(product([*apps, "(other)"], MENDS), 0)
    for (app, reason), count in (zeros | measures.drops).items():
        labels = (app if app in apps else "(other)", known_reason(reason))
        (lost if is_lost(reason) else unchecked)[labels] += count
    yield _family("sdk_dropped_calls_total", "Calls that the SDK lost.", "app reason", lost)
    yield _family(
        "sdk_unchecked_calls_total",
        "Calls whose check failed, or whose reply could not be read.",
        "app reason",
        unchecked,
    )


def _processes(measures: Metrics) -> Iterator[Metric]:
    beats = measures.heartbeats
    yield _family("build_info", "The release that answers.", "version", {(__version__,): 1})
    yield _family("apps", "Apps, whether or not they have series.", "", {(): measures.app_count})
    yield _family(
        "heartbeat_timestamp_seconds",
        "When the API, a job of the worker or a connector last ran.",
        "part",
        {(beat.name,): beat.time.timestamp() for beat in beats},
    )
    yield _family(
        "part_failing",
        "1 if its last run failed.",
        "part",
        {(beat.name,): bool(beat.error) for beat in beats},
    )
    yield _family(
        "http_responses_total",
        "Responses of all API processes.",
        "route status",
        {(each.route, str(each.status)): each.total for each in measures.responses},
    )


def _blind_spots(measures: Metrics) -> Metric:
    named = {None, *(app.name for app in measures.apps)}
    counts = Counter(
        ((spot.app or "") if spot.app in named else "(other)", spot.reason, spot.severity)
        for spot in measures.blind_spots
    )
    meaning = "Reasons why something is not being watched. With no app, it is the installation."
    return _family("blind_spots", meaning, "app reason severity", counts)


def _family(name: str, meaning: str, labels: str, values: Mapping[Any, float | None]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"oodguard_{name}", meaning, labels=labels.split())
    for label_values, value in sorted(values.items()):
        if value is not None:
            family.add_metric(label_values, value)
    return family
