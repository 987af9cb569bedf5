"""Sums as a dataset, and audits of them that need no target."""

import json
from datetime import UTC, datetime

from oodguard._evals.audit.marking.axes import Survey
from oodguard._evals.audit.marking.grading import grade
from oodguard._evals.audit.marking.judgement import Limits
from oodguard._evals.audit.marking.plan import Plan, questions_for
from oodguard._evals.audit.marking.result import RunRecord, conclude
from oodguard._evals.audit.marking.rows import choose_rows
from oodguard._evals.audit.marking.slices import Sheet
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Trace


def sums(count, **tags):
    return [
        Trace(
            id=f"q{n}",
            prompt=f"Please add these numbers together: {n} and 1000.",
            expected=str(n + 1000),
            tags={"task": "sums"} | {name: str(tag(n)) for name, tag in tags.items()},
        )
        for n in range(count)
    ]


def write(path, traces):
    path.write_text("".join(json.dumps(trace.to_dict()) + "\n" for trace in traces))
    return path


def dataset(traces, most=1_000, seed=0, **columns):
    return choose_rows("sums", ((None, t) for t in traces), most=most, seed=seed, **columns)


def graded(question, answer, **fields):
    return grade(question, Reply(answer=answer, **fields), Agreement())


def sheet_of(rows, plan, *sides):
    """A side says of each question whether it is answered rightly, or None if its call fails."""
    questions = questions_for(rows, plan)

    def graded_by(side, question):
        right = side(question)
        return None if right is None else graded(question, question.row.expected if right else "0")

    return Sheet(questions, [[graded_by(side, each) for each in questions] for side in sides])


def audit(traces, *sides, plan=None, **limits):
    data, plan = dataset(traces), plan or Plan(kinds=("none",))
    return conclude(
        sheet_of(data.rows, plan, *sides),
        dataset=data,
        plan=plan,
        limits=Limits(**limits).or_defaults(paired=len(sides) > 1),
        survey=Survey(),
        record=RunRecord(
            started_at=datetime.now(UTC), seconds=1, release=None, targets=(), versions={}
        ),
        examples=5,
    )


def number(question):
    return int(question.row.trace.id[1:])


def always(question):
    return True
