"""Parameters' names as a reader would write them: ``race: black``, not ``w[C(race)[T.black]]``."""

from collections.abc import Mapping
from itertools import chain, product
from typing import Any, NamedTuple

from bayeslin.design.coding import Pick
from bayeslin.design.design import Design
from bayeslin.errors import BayeslinError, listed, suggestion
from bayeslin.formulas.contrasts import Contrast
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import PROBABILITY


class Label(NamedTuple):
    """A parameter's text and, for a weight, its term's columns and the text of any baseline."""

    text: str
    baseline: str | None = None
    term: frozenset[str] = frozenset()


class Labeller:
    """Labels parameters. The user's ``labels`` may rename a parameter, a label or a column."""

    def __init__(self, labels: Mapping[str, str] | None) -> None:
        if not isinstance(labels := {} if labels is None else labels, Mapping):
            raise BayeslinError("labels must be a dict, as in {'smoke': 'Smokes'}.")
        self._given, self._seen = labels, dict[Any, None]()

    def renamed(self, text: str, *names: Any) -> str:
        """Return the user's label for any of these names or for the text, or else the text."""
        self._seen |= dict.fromkeys((*names, text))
        return next((str(self._given[n]) for n in (*names, text) if n in self._given), text)

    def require_used(self) -> None:
        """Refuse a key that named nothing."""
        for key in (key for key in self._given if key not in self._seen):
            raise BayeslinError(
                f"labels has {key!r}, which is none of {listed(self._seen, 12)}."
                + suggestion(key, self._seen)
            )

    def _part(self, design: Design, factor: str, pick: Pick) -> str:
        source = design.formula.factors[factor]
        name = self.renamed(source.bare or factor.replace("`", ""), factor)
        if pick is None or isinstance(pick, str):
            return name if pick is None else f"{name}[{pick}]"
        levels = design.levels[factor]
        level = pick.in_words(levels) if isinstance(pick, Contrast) else levels[pick]
        return self.renamed(f"{name}: {level}", f"{source.bare}: {level}")

    def of(self, fit: Fit) -> dict[str, Label]:
        """Label the weights and the groups' scales, by their names in ``fit.flat()``."""
        design, found = fit.model.data.design, {}
        classes = fit.model.labels if fit.model.has_class_weights else [None]
        texts, present = {}, {c.parts for c in design.coefficients}
        varying = [c for sets in design.varying.values() for own in sets for c in own]
        for c in (*design.coefficients, *varying):
            text = " × ".join(self._part(design, *part) for part in c.parts) or c.name
            texts[c.name] = self.renamed(text, c.name)
        for c, label in product(chain(*fit.model.weights.values()), classes):
            name = f"{c.variable}[{c.name}]" if label is None else f"w[{c.name}, {label}]"
            text = texts[c.name] if label is None else f"{texts[c.name]} ({label})"
            if c.parameter:
                is_share = fit.model.parameters[c.parameter] is PROBABILITY
                text += f" ({'logit' if is_share else 'log'} {c.parameter})"
            factor, pick = c.parts[0] if len(c.parts) == 1 else ("", None)
            against = (
                isinstance(pick, int)
                and ((factor, 0),) not in present
                and label is None
                and not c.parameter
            )
            found[name] = Label(
                self.renamed(text, name),
                self._part(design, factor, 0) if against else None,
                frozenset(
                    design.formula.factors[f].bare or f for f, _ in c.parts * (not c.parameter)
                )
                or frozenset([c.parameter or c.name]),
            )
        for group in design.groups:
            coefs, by = design.group_names(group), self.renamed(group)
            for a in coefs:
                name = f"group_sd[{a}|{group}]"
                found[name] = Label(self.renamed(f"sd({texts[a]} | {by})", name))
            for a, b in product(coefs, coefs):
                name = f"group_cor[{a},{b}|{group}]"
                found[name] = Label(self.renamed(f"cor({texts[a]}, {texts[b]} | {by})", name))
        return found
