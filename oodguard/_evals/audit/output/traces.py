"""An audit's replies as traces, paired by their prompt, for advice on modes and personas."""

from collections.abc import Iterator, Sequence

from oodguard._evals.audit.marking.result import SIDE_NAMES
from oodguard._evals.audit.marking.rows import digest_of
from oodguard._evals.audit.marking.slices import Sheet
from oodguard._evals.audit.marking.styles import Prompting
from oodguard._trace.payloads.build import make_trace
from oodguard._trace.payloads.request import Request
from oodguard._trace.records import Trace


def traces_of(sheet: Sheet, promptings: Sequence[Prompting]) -> Iterator[Trace]:
    """Changed copies are left out: they would count against one style alone.

    The ids are the same in every run, so that storing a resumed audit adds only what is new.
    """
    unchanged = sheet.where(lambda question: not question.change)
    for side, prompting in enumerate(promptings):
        for grade in sheet.graded(side, unchanged):
            question, reply = grade.question, grade.reply
            row, call = question.row, question.call(prompting)
            identity = digest_of(row.digest, side, call.prompt, call.system, call.repeat)
            tags = {"audit": SIDE_NAMES[side].lower(), "task": row.task, "row": row.trace.id}
            yield make_trace(
                Request(row.trace.prompt, call.system),
                reply,
                id=f"audit-{identity[:24]}",
                history=row.trace.history,
                tools=row.trace.tools,
                passages=row.trace.passages,
                context=row.trace.context,
                session=row.trace.session,
                user=row.trace.user,
                mode=question.style.mode,
                persona=question.style.persona,
                tags={name: value for name, value in tags.items() if value},
                expected=row.expected,
                correct=grade.right,
            )
