"""What the period's verdicts say about modes, length and context, where they say anything."""

from oodguard._core.documents.blocks import Block, Examples, Section, Sentence, Table
from oodguard._core.formatting import counted
from oodguard._reports.scope import ReportScope
from oodguard._tuning.advice.advising import advise
from oodguard._tuning.advice.analysis import actions
from oodguard._tuning.advice.analysis.caveats import caveats
from oodguard._tuning.advice.analysis.display import share_within, tokens

_MOST_READ = 10_000
_MOST_TOPICS_NAMED = 5


def section(scope: ReportScope) -> Section | None:
    """It has no finding: advice is no change in the traffic, so it never moves the verdict."""
    advice = advise(scope.workspace, scope.app, scope.span.period, most=_MOST_READ)
    blocks: list[Block] = []
    if advice.overall.comparisons:
        rows = tuple(
            (m.mode, f"{m.traces:,}", share_within(m.accuracy, m.accuracy_interval), tokens(m))
            for m in advice.overall.modes
        )
        blocks += [
            Sentence(actions.on_modes(advice)),
            Table("", ("Mode", "Verdicts", "Right (95% interval)", "Output tokens"), rows),
        ]
    # Topics are named by users' words, which only an `Examples` block may hold.
    blocks += [
        Examples(
            f"{mode} is best in {counted(len(topics), 'topic')}",
            keywords=tuple(f"“{topic}”" for topic in topics[:_MOST_TOPICS_NAMED]),
        )
        for mode, topics in actions.exceptions(advice).items()
    ]
    if advice.length and advice.length.best_range:
        blocks.append(Sentence(str(actions.on_length(advice.length))))
    if (personas := advice.personas) and personas.clear:
        gap = actions.points(personas.spread)
        blocks.append(Sentence(f"The best persona is right {gap} more often than the worst."))
    if generic := actions.on_context(advice):
        blocks.append(Sentence(generic))
    if not blocks:
        return None
    more = f"From the verdicts of {scope.span.this}. The command oodguard advise reads all."
    small_print = (Sentence(note, aside=True) for note in (*caveats(advice), more))
    return Section("advice", "Advice", (*blocks, *small_print))
