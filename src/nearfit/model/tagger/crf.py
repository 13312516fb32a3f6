"""A linear-chain conditional random field, on padded sentences."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Reduce = Callable[[Tensor, int], Tensor]


def _sweep(scores: Tensor, real: Tensor, first: Tensor, moves: Tensor, reduce: Reduce) -> Tensor:
    """Give the score of reaching each tag at each word, before that word's own score."""
    # scores: [B, L, C], real: [B, L] -> [B, L, C]. Padding passes the score on unchanged.
    reached = [first.expand_as(scores[:, 0])]
    for score, here in zip(scores.unbind(1)[:-1], real.unbind(1), strict=False):
        onward = reduce((reached[-1] + score)[:, :, None] + moves, 1)
        reached.append(onward.where(here[:, None], reached[-1]))
    return torch.stack(reached, 1)


class Crf(nn.Module):
    def __init__(self, tags: int) -> None:
        super().__init__()
        self.first, self.last = nn.Parameter(torch.zeros(tags)), nn.Parameter(torch.zeros(tags))
        self.moves = nn.Parameter(torch.zeros(tags, tags))  # [from, to]

    def losses(self, scores: Tensor, real: Tensor, tags: Tensor) -> Tensor:
        """Give each sentence's negative log likelihood."""
        # scores: [B, L, C], real and tags: [B, L] -> [B]
        ends = torch.arange(len(real), device=real.device), real.sum(1) - 1
        reached = _sweep(scores, real, self.first, self.moves, torch.logsumexp)
        total = ((reached + scores)[ends] + self.last).logsumexp(1)
        gold = (scores.gather(2, tags[..., None])[..., 0] * real).sum(1)
        gold = gold + (self.moves[tags[:, :-1], tags[:, 1:]] * real[:, 1:]).sum(1)
        return total - gold - self.first[tags[:, 0]] - self.last[tags[ends]]

    def best_scores(self, scores: Tensor, real: Tensor) -> Tensor:
        """Score the best path through each tag at each word. The highest are Viterbi's path."""
        # [B, L, C], [B, L] -> [B, L, C]
        before = _sweep(scores, real, self.first, self.moves, torch.amax)
        after = _sweep(scores.flip(1), real.flip(1), self.last, self.moves.T, torch.amax).flip(1)
        return before + scores + after
