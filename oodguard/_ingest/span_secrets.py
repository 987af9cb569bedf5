"""A secret that one part of a span names goes from its other parts, whenever those come.

What waits is redacted, so a prompt's secrets wait with it as fingerprints, for its reply.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from oodguard._core.storable import storable_trace
from oodguard._ingest.otlp.export import Export
from oodguard._ingest.otlp.steps import Content, Key, Layer, Step
from oodguard._ingest.privacy.fingerprints import Fingerprint, Fingerprinter
from oodguard._ingest.privacy.redaction import MOST_ECHOED, Redactor, blanked, every_text
from oodguard._trace.records import Trace


class SpanSecrets:
    """Of the spans that one export adds to."""

    def __init__(self, redactor: Redactor, key: bytes) -> None:
        self._redactor, self._printer = redactor, Fingerprinter(key)
        self._by_span: dict[Key, set[Fingerprint]] = defaultdict(set)

    def note(self, export: Export, earlier: Iterable[Step]) -> None:
        """Gives the export's steps their fingerprints."""
        for place, step in enumerate(export.steps):
            if isinstance(step, Layer | Content):
                said = export.calls[step.key] if isinstance(step, Layer) else step.said
                own = self._named_in(said) if said else set()
                self._by_span[step.key] |= own
                if own:  # One more than the most is enough to show that there are too many.
                    export.steps[place] = replace(step, secrets=(*sorted(own)[: MOST_ECHOED + 1],))
        for step in earlier:
            if step.key in self._by_span:
                self._by_span[step.key].update(step.secrets)

    def struck(self, key: Key, trace: Trace) -> Trace:
        """Redacted if it repeats a secret of that span's. Those that it names itself can wait."""
        known = self._by_span.get(key)
        if not (wanted := known and known - self._named_in(trace)):
            return trace
        if (found := self._found(trace, wanted)) is None:
            return blanked(trace)
        return self._redactor.trace(storable_trace(trace), known=found) if found else trace

    def struck_steps(self, steps: Iterable[Step]) -> Iterator[Step]:
        """Those that may have changed."""
        for step in (each for each in steps if self._by_span.get(each.key)):
            if isinstance(step, Content) and step.said:
                yield replace(step, said=self.struck(step.key, step.said))
            elif isinstance(step, Layer) and step.bare:
                yield replace(step, bare=self.struck(step.key, step.bare))

    def _named_in(self, trace: Trace) -> set[Fingerprint]:
        return self._printer.of(self._redactor.secrets_in(trace))

    def _found(self, trace: Trace, wanted: Collection[Fingerprint]) -> set[tuple[str, str]] | None:
        if len(wanted) > MOST_ECHOED:
            return None
        return self._printer.found("\n".join(every_text(trace)), wanted)
