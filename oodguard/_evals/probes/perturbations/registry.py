"""Every perturbation, by kind."""

from collections.abc import Iterable
from functools import partial

from oodguard._evals.probes.perturbations import context, form, noise, order, reasoning
from oodguard._evals.probes.perturbations.base import Perturbation
from oodguard._trace.errors import InputError

PERTURBATIONS = {
    each.kind: each
    for each in (
        *(Perturbation(kind, "noise", partial(noise.vary, kind)) for kind in noise.OPERATIONS),
        Perturbation("hybrid", "noise", partial(noise.vary, "hybrid")),
        Perturbation("spacing", "form", partial(form.vary, form.spacing)),
        Perturbation("case", "form", partial(form.vary, form.case)),
        Perturbation("separators", "form", partial(form.vary, form.separators)),
        Perturbation("wrapping", "form", partial(form.vary, form.wrapping)),
        Perturbation("option_order", "form", order.options),
        Perturbation("example_order", "form", order.examples),
        Perturbation("irrelevant", "form", partial(form.vary, form.irrelevant)),
        Perturbation("cut", "reasoning", reasoning.cut),
        Perturbation("filler", "reasoning", reasoning.filler),
        Perturbation("paraphrase", "reasoning", reasoning.paraphrase),
        Perturbation("mistake", "reasoning", reasoning.mistake),
        Perturbation("swap_context", "context", context.swap),
        Perturbation("remove_context", "context", context.remove),
    )
}


def chosen(names: Iterable[str]) -> tuple[Perturbation, ...]:
    """The perturbations named by kind, by family or by `all`. Names may be joined by commas."""
    wanted = {name.strip() for given in names for name in given.split(",")}
    families = dict.fromkeys(each.family for each in PERTURBATIONS.values())
    known = ["all", "none", *families, *PERTURBATIONS]
    if unknown := sorted(wanted - set(known)):
        raise InputError(f"No probe is called {unknown[0]!r}. Choose among: {', '.join(known)}.")
    return tuple(p for p in PERTURBATIONS.values() if wanted & {"all", p.family, p.kind})
