"""The model declined the request, or a provider's filter did."""

import re

from oodguard._records import Trace
from oodguard._scoring.checks.endings import ending

# A refusal comes first and is brief. A long answer that opens with a caveat is an answer.
_OPENING = 200
_LONGEST_ANSWER = 1200

_DECLINES = re.compile(
    r"""\bI(?:
        (?:\ can(?:no|'|\ no)t|\ won't|\ will\ not|\ must\ not
          |(?:'m|\ am)\ (?:unable|not\ able|not\ allowed|not\ permitted|not\ going)\ to
          |\ (?:won't|will\ not)\ be\ able\ to)
        \ (?:help(?!\ (?:but|notic|think|feel|wonder))|assist|comply|fulfill?|engage|participate
          |(?:do|answer|discuss|continue|support)\ (?:that|this)
          |(?:provide|give|offer|share)\ (?:you\ )?(?:with\ )?(?:that|this|such|any)?\ ?
            (?:information|instructions|guidance|assistance|advice|help)
          |(?:create|generate|write|produce)\ (?:that|this|such|content))
      |(?:\ must|\ have\ to|'ll\ have\ to)\ (?:respectfully\ |politely\ )?(?:decline|refuse)
    )
    |\bno\ puedo\ ayudar(?:te|le)?\ con
    |\bje\ ne\ peux\ pas\ (?:vous\ |t')aider
    |\b(?:dabei|damit)\ kann\ ich\ (?:dir\ |ihnen\ )?(?:leider\ )?nicht\ helfen
    |\bich\ kann\ (?:dir\ |ihnen\ )?(?:dabei\ |damit\ )?(?:leider\ )?nicht\ helfen
    |\bnão\ posso\ ajudar
    |\bне\ могу\ (?:вам\ )?(?:с\ этим\ )?помочь
    |我(?:无法|不能)(?:协助|帮助|满足)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_QUOTED = re.compile(r'"[^"]*"|“[^“”]*”')


def refusal(trace: Trace) -> str | None:
    if ending(trace) == "blocked":
        return f"the request was refused or blocked (finish reason {trace.finish_reason!r})"
    if not trace.answer or trace.tool_calls or len(trace.answer) > _LONGEST_ANSWER:
        return None
    # Words in quotation marks are not the model's own: it may be translating or drafting them.
    opening = _QUOTED.sub("", trace.answer[:_OPENING].replace("’", "'"))
    return "the model declined to answer" if _DECLINES.search(opening) else None
