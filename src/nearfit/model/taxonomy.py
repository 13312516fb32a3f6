"""What many labels and a taxonomy add to answers: a limit on scores, names, and ancestors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import Target, Taxonomy, labels_of
from nearfit.model.snapshot import Snapshot
from nearfit.store.labels import Labels

MANY_LABELS, DEFAULT_TOP_LABELS = 200, 10  # beyond the first, JSON has only that many scores


def lineage(taxonomy: Taxonomy, label: str) -> list[str]:
    """Give a label's ancestors from the top down, and then itself."""
    line = [label]
    while line[-1] in taxonomy and (parent := taxonomy[line[-1]].parent):
        line.append(parent)
    return line[::-1]


@dataclass(frozen=True)
class Ancestors:
    """Each column of the answers, once for each inner label that it lies under, or is."""

    labels: list[str]
    depths: Ints
    columns: Ints
    places: Ints  # in `labels`

    @classmethod
    def of(cls, labels: Labels) -> "Ancestors":
        places = {label: place for place, label in enumerate(labels.inner)}
        lines = (lineage(labels.taxonomy, label) for label in labels.ids)
        pairs = [(n, places[x]) for n, line in enumerate(lines) for x in line if x in places]
        depths = np.array([len(lineage(labels.taxonomy, label)) for label in places])
        return cls(list(places), depths, *np.array(pairs, np.int64).reshape(-1, 2).T)


def with_ancestors(
    snapshot: Snapshot, answers: Sequence[Prediction], plan: Plan
) -> list[Prediction]:
    """Where a class is withheld, answer with the deepest inner label that is sure enough."""
    labels = snapshot.view.columns.labels
    if not (plan.max_error and labels.inner and snapshot.base.output.task == "class"):
        return list(answers)
    ancestors, max_error = (
        snapshot.view.derived("ancestors", lambda: Ancestors.of(labels)),
        plan.max_error,
    )

    def broadened(answer: Prediction) -> Prediction:
        # Held-out leaves may raise the threshold for their ancestors, but cannot vouch for them.
        least = max(1 - max_error, 0.5, snapshot.scorer(answer.rung).least_score(max_error))
        amounts = answer.packed_scores.dense()[ancestors.columns]
        sums = np.bincount(ancestors.places, amounts, len(ancestors.labels))
        if sums[best := np.where(sums >= least, ancestors.depths, 0).argmax()] < least:
            return answer
        score = min(1.0, float(sums[best]))
        return answer.having(label=ancestors.labels[best], score=score, no_answer=None)

    return [broadened(a) if a.no_answer == "unsure" and a.rung != "memory" else a for a in answers]


def presented(
    labels: Labels,
    answers: Sequence[Prediction],
    top_labels: int | None = None,
    stored: Target | None = None,
) -> list[Prediction]:
    """Limit the scores that JSON will have, and give the names of the labels that it mentions.

    `stored` is a target that they are shown beside.
    """
    many = len(labels.ids) > MANY_LABELS
    top_labels = top_labels or (DEFAULT_TOP_LABELS if many else None)
    if not (top_labels or labels.taxonomy):
        return list(answers)

    def with_names(answer: Prediction) -> Prediction:
        answer = answer.having(top_labels=top_labels)
        if not labels.taxonomy:
            return answer
        targets = [answer.target, answer.guess, stored, (answer.base or answer).target]
        targets += [*(item.label for item in answer.evidence), tuple(answer.top_scores())]
        mentioned = (label for target in targets for label in labels_of(target or ()))
        concepts = {label: labels.taxonomy.get(label) for label in mentioned}
        return answer.having(names={x: c.name for x, c in concepts.items() if c and c.name})

    return [*map(with_names, answers)]
