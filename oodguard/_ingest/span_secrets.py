"""A secret that one span or log names goes from the rest of its trace, whenever that comes.

What waits is redacted, so its secrets wait with it as fingerprints.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

from oodguard._core.copying import copy_with
from oodguard._core.storable import storable_trace
from oodguard._ingest.otlp.export import Export
from oodguard._ingest.otlp.steps import Evaluation, Key, Layer, Step, text_of, with_text
from oodguard._ingest.privacy.fingerprints import Fingerprint, Fingerprinter
from oodguard._ingest.privacy.redaction import MOST_ECHOED, Redactor, blanked, every_text
from oodguard._trace.records import Trace

# Each costs a search of every span, and a batch job may be one trace. A span's own all count.
_LATEST_IN_A_TRACE = 256


class SpanSecrets:
    """Of the traces that one export adds to."""

    def __init__(self, redactor: Redactor, key: bytes) -> None:
        self._redactor, self._printer = redactor, Fingerprinter(key)
        self._by_span: dict[Key, set[Fingerprint]] = defaultdict(set)
        self._by_trace: dict[str, set[Fingerprint]] = defaultdict(set)
        self._trace_of_reply: dict[str | None, str] = {}
        self._searched: dict[Key, tuple[str, set[Fingerprint]]] = {}
        """The prompt of each model span of the export, and the secrets that the span names."""
        self.with_news: set[str] = set()
        """The traces in which the export has named a secret for the first time."""

    def note(self, export: Export, earlier: list[Step]) -> None:
        """Gives the export's steps their fingerprints."""
        known = {(step.trace_id, each) for step in earlier for each in step.secrets}
        for place, step in enumerate(export.steps):
            said = export.calls[step.key] if isinstance(step, Layer) else text_of(step)
            if said and (own := self._printer.of(self._redactor.secrets_in(said))):
                # One more than the most is enough to show that there are too many.
                export.steps[place] = copy_with(step, secrets=(*sorted(own)[: MOST_ECHOED + 1],))
                if isinstance(step, Layer):
                    self._searched[step.key] = said.prompt, own
                if any((step.trace_id, each) not in known for each in own):
                    self.with_news.add(step.trace_id)
        naming = (step for step in (*earlier, *export.steps) if step.secrets and step.trace_id)
        for step in sorted(naming, key=attrgetter("end"), reverse=True):
            self._by_span[step.key].update(step.secrets)
            shared = self._by_trace[step.trace_id]
            shared.update(step.secrets[: _LATEST_IN_A_TRACE - len(shared)])
        for step in (*earlier, *export.steps) if self._by_trace else ():
            if isinstance(step, Layer) and step.response_id:
                self._trace_of_reply[step.response_id] = step.trace_id

    def struck_call(self, span: Layer, call: Trace) -> Trace:
        prompt, own = self._searched.get(span.key, (None, set()))
        return self.struck(span, call, own if call.prompt == prompt else ())

    def struck_steps(self, steps: Iterable[Step]) -> Iterator[Step]:
        """Those that change."""
        for step in steps if self._by_trace else ():
            if (said := text_of(step)) and (struck := self.struck(step, said)) != said:
                changed = with_text(step, struck)
                # Its score is given again, which replaces the reason that is stored.
                yield replace(changed, used=False) if isinstance(changed, Evaluation) else changed

    def struck(self, step: Step, said: Trace, own: Iterable[Fingerprint] = ()) -> Trace:
        """Redacted if it repeats a secret of that step's trace. Those that it names can wait."""
        if not (wanted := self._known_to(step).difference(own)):
            return said
        if len(self._by_span.get(step.key, ())) > MOST_ECHOED:
            return blanked(said)
        if (found := self._printer.found("\n".join(every_text(said)), wanted)) is None:
            return blanked(said)
        if not (found and found - self._redactor.secrets_in(said)):
            return said
        return self._redactor.trace(storable_trace(said), known=found)

    def _known_to(self, step: Step) -> set[Fingerprint]:
        """An evaluator often has a trace of its own, and names the reply that it has read."""
        judged = isinstance(step, Evaluation) and self._trace_of_reply.get(step.response_id)
        traces = (self._by_trace.get(each, ()) for each in (step.trace_id, judged or ""))
        return set[Fingerprint]().union(self._by_span.get(step.key, ()), *traces)
