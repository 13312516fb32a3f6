"""Give a fair chance to labels that have a name or a few examples, among those that have many.

The local fit favours the labels that fill a neighbourhood. So a newcomer also gets a prototype,
and a claim on the inputs that are nearer to it than other labels' examples are. The claim
fades as its examples come in.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from nearfit.adapt.memory import View
from nearfit.tasks.network import Network

PHRASES = ("{}", "This is about {}.", "I have a question about {}.")
NAME_WEIGHT = 2.0  # in examples
SHRINK, SHIFT = 0.3, 0.2  # of the map from names to inputs
SLOPE, BIAS, CROWDING, FADING = 1.2, 0.23, 0.64, 0.9
FEWEST_TO_SETTLE = 30  # examples with which a label needs no help, if others have no more
MOST_ROWS, MOST_ANCHORS, MOST_MEANINGS = 4096, 512, 20_000


@dataclass(frozen=True)
class Claims:
    columns: Tensor  # [U]
    prototypes: Tensor  # [U, D]
    crowding: Tensor  # [U]: a share of each prototype's cosine with other labels' nearest rows
    strengths: Tensor  # [U]

    def added(self, estimates: Tensor, queries: Tensor) -> Tensor:
        nearness = (queries @ self.prototypes.T - self.crowding) / (1 - self.crowding)
        claims = self.strengths * F.softplus(SLOPE * nearness + BIAS, beta=20)
        return estimates.index_add(1, self.columns, claims)


def wording(name: str, description: str | None = None) -> str:
    words = re.sub(r"[_\s]+|(?<=[a-z])(?=[A-Z])", " ", name)
    return f"{words}: {description}" if description else words


def mapped(names: Tensor, known: Tensor, means: Tensor, counts: Tensor) -> Tensor:
    """Move names to where their inputs would lie: a reverse ridge, shrunk toward the identity."""
    # names: [U, D]; known and means: [A, D], the names and mean inputs of labels with examples
    gram = known @ known.T + SHIFT + torch.diag(SHRINK + NAME_WEIGHT / counts)
    moves = torch.linalg.solve(gram, means - known)
    return F.normalize(names + (names @ known.T + SHIFT) @ moves)


class Newcomers:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._meanings: dict[str, Tensor] = {}

    def claims(self, view: View) -> Claims | None:
        if "claims" not in view.derived:
            columns, output = view.columns, self._network.output
            wanted = columns.any_novel or columns.labels.descriptions
            whole_inputs = output.per_label == 1
            view.derived["claims"] = self._claims(view) if wanted and whole_inputs else None
        return view.derived["claims"]

    def _meaning(self, view: View, columns: Sequence[int]) -> Tensor:
        network, labels = self._network, view.columns.labels
        names = labels.names
        texts = [wording(names[c], labels.descriptions.get(names[c])) for c in columns]
        known = self._meanings if len(self._meanings) < MOST_MEANINGS else {}
        if missing := [text for text in texts if text not in known]:
            items = network.items([phrase.format(text) for text in missing for phrase in PHRASES])
            vectors = network.space(network.read(items).views).unflatten(0, (-1, len(PHRASES)))
            known = known | dict(zip(missing, F.normalize(vectors.sum(1)), strict=True))
            self._meanings = known
        return torch.stack([known[text] for text in texts])

    def _claims(self, view: View) -> Claims | None:
        bank, columns, labels = view.bank, view.columns, view.columns.labels
        rows = bank.visible.nonzero()[:, 0]
        owners = columns.of(bank.codes[rows])  # [N, W]
        counts = owners.flatten().bincount(minlength=columns.count + 1)[:-1].float()
        named = torch.tensor([name in labels.descriptions for name in labels.ids]).to(columns.novel)
        new = named | columns.novel
        settled = counts[~new] if counts[~new].any() else counts
        typical = float(settled.sum() / settled.count_nonzero().clamp(min=1))
        # A label that has been rare ever since its first example is rare, not new.
        places = torch.arange(len(rows), device=rows.device).repeat_interleave(owners.shape[1])
        firsts = rows.new_zeros(columns.count + 1)
        firsts.scatter_reduce_(0, owners.flatten(), places, "amin", include_self=False)
        due = (counts * len(rows) / (len(rows) - firsts[:-1]).clamp(min=1)).where(~named, math.inf)
        due = due.clamp(min=1, max=max(typical, FEWEST_TO_SETTLE))
        strengths = (1 - counts.log1p() / due.log1p()).clamp(min=0) ** FADING
        chosen = (new & (strengths > 0) & (named | (counts > 0))).nonzero()[:, 0]
        if not len(chosen):
            return None
        step = math.ceil(max(1, len(rows)) / MOST_ROWS)
        sample = bank.vectors[rows[::step]]
        own = torch.isin(owners, chosen).any(1)
        sums = _sums(bank.vectors[rows[own]], owners[own], columns.count)[chosen]
        if (by_name := named[chosen]).any():
            names = self._meaning(view, chosen[by_name].tolist())
            totals = _sums(sample, owners[::step], columns.count)
            sizes, anchors = (counts * ~new * totals.any(1)).sort(descending=True, stable=True)
            if len(anchors := anchors[sizes > 0][:MOST_ANCHORS]):
                known = self._meaning(view, anchors.tolist())
                names = mapped(names, known, F.normalize(totals[anchors]), counts[anchors])
            sums[by_name] += NAME_WEIGHT * names
        prototypes = F.normalize(sums)
        cosines = F.pad(sample @ prototypes.T, (0, 0, 0, 1))
        cosines[:-1].masked_fill_((owners[::step, :, None] == chosen).any(1), 0)
        nearest = cosines.topk(min(len(cosines), max(1, round(typical / step))), 0).values
        return Claims(chosen, prototypes, CROWDING * nearest.mean(0), strengths[chosen])


def _sums(vectors: Tensor, owners: Tensor, count: int) -> Tensor:
    # [R, D], [R, W] -> [C, D]
    sums = vectors.new_zeros(count + 1, vectors.shape[1])
    for column in owners.unbind(1):
        sums.index_add_(0, column, vectors)
    return sums[:-1]
