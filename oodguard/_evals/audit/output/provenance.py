"""The record of an audit in words: data, targets, seed and versions."""

from collections.abc import Iterator

from oodguard._core.formatting import counted
from oodguard._evals.audit.marking.result import SIDE_NAMES, AuditResult, TargetRecord

_FAILURES = {
    "capped": "stopped by the daily cap",
    "unavailable": "rate-limited, timed out or unreachable",
    "denied": "denied",
    "refused": "refused",
    "stopped": "not sent",
}


def subject_of(result: AuditResult) -> str:
    names = " against ".join(dict.fromkeys(map(_title, result.record.targets)))
    return f"{names}, on {counted(result.data.rows, 'row')} of {result.data.name}"


def provenance(result: AuditResult) -> dict[str, str]:
    data, plan, record = result.data, result.plan, result.record
    rates = ", ".join(f"{rate * 100:g}%" for rate in plan.noise_rates)
    copies = f"{', '.join(plan.kinds)} on up to {counted(plan.format_rows, 'row')}"
    noise = f"; noise at {rates} of the words" if plan.perturbations("noise") else ""
    facts = {
        "Data": f"{data.name}: {data.rows:,} asked of {counted(data.rows_read, 'row')}",
        "Data SHA-256": data.digest,
        **{
            name: value
            for side, target in zip(SIDE_NAMES, record.targets, strict=False)
            for name, value in _target_facts(side, target)
        },
        "Release": record.release,
        "Seed": str(plan.seed),
        "Repeats": str(plan.repeats),
        "Right answers": "exact matches" if plan.exact else "the same as expected, in any spelling",
        "Changed copies": copies + noise if result.axes["format"] else "none",
        "Modes": ", ".join(plan.modes),
        "Personas": ", ".join(plan.personas),
        "Started": f"{record.started_at:%Y-%m-%d %H:%M:%S} UTC, and took {record.seconds:,.0f} s",
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
    }
    return {name: value for name, value in facts.items() if value}


def _title(target: TargetRecord) -> str:
    return target.model if target.model and target.name == target.url else target.name


def _target_facts(side: str, target: TargetRecord) -> Iterator[tuple[str, str | None]]:
    where = dict.fromkeys(filter(None, (target.name, target.url, target.model)))
    yield side, f"{', '.join(where)} ({target.type})"
    if target.type != "python":
        temperature = "the server's" if target.temperature is None else f"{target.temperature:g}"
        settings = [f"temperature {temperature}", f"max_tokens {target.max_tokens}", *target.extra]
        yield f"{side} settings", ", ".join(settings)
    yield f"{side} served by", ", ".join(target.served_by)
    yield f"{side} template SHA-256", target.template_digest
    yield f"{side} system SHA-256", target.system_digest
    failures = (f"{count:,} {_FAILURES[code]}" for code, count in target.failed.items())
    calls = [f"{target.calls:,} planned", f"{target.cached:,} cached", *failures]
    yield f"{side} calls", ", ".join(calls)
