"""A judge that follows the form, and says what a rule of the test makes of the record."""

import json
import re

from tests import seams


def record_in(prompt):
    """The lines between the fences."""
    fenced = re.match(r"<record (\w+)>\n(.*)\n</record \1>\n", prompt, re.DOTALL)
    return [json.loads(line) for line in fenced[2].splitlines()]


def code_in(prompt):
    return re.findall(r'"Verdict (\w+):"', prompt)[-1]


def saying(rule, reason="It reads so."):
    """For `FakeModel`. `rule(lines)` gives the verdict."""
    return lambda seen: (
        f"Reason: {reason}\nVerdict {code_in(seen.prompt)}: {rule(record_in(seen.prompt))}"
    )


def sums_right(lines):
    asked = next(line["text"] for line in lines if line["from"] == "user")
    return "yes" if str(sum(map(int, re.findall(r"\d+", asked)))) == lines[-1]["text"] else "no"


def turn_on(workspace, server, cap=2_000, **judges):
    target = {"url": server.url, "model": "m", "retries": 0, "calls_per_minute": 1e6}
    usual = {"target": "j", "sample_rate": 1}
    seams.configure(
        workspace,
        targets={"j": target | {"daily_calls": cap}},
        judges={name: usual | given for name, given in judges.items()},
    )
