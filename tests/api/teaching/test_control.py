"""The error is held, on made-up traffic whose true error is known."""

import numpy as np
import pytest

from nearfit.api.teaching.control import ALLOWANCE, Control

ERROR = 0.05


def usual(margins, _):
    return 0.6 * (1 - margins) ** 2


def shifting(margins, share):
    """Halfway, the surest answers go wrong: those that are checked least."""
    return usual(margins, share) + 0.4 * (share > 0.5) * (margins > 0.8)


def hopeless(margins, _):
    return 0.3 + 0 * margins


def recovering(margins, share):
    return (hopeless if share < 0.3 else usual)(margins, share)


def followed(risk, seed, count=6400, at_once=32, failing=0.0):
    """Give, for each input, whether it was answered alone, and whether the answer was wrong."""
    random, control, alone, wrongs = np.random.default_rng(seed), Control(ERROR), [], []
    for start in range(0, count, at_once):
        margins = random.beta(2, 1, at_once)
        wrong = random.random(at_once) < risk(margins, start / count)
        chances, draws, known = control.chances(margins), random.random(at_once), {}
        while (decision := control.decide(chances, draws, known)).wanted:
            known |= {n: None if random.random() < failing else wrong[n] for n in decision.wanted}
        control.learn(margins, known, decision)
        assert control.balance > 0
        alone += [n in decision.alone for n in range(at_once)]
        wrongs += [*wrong]
    return np.array(alone), np.array(wrongs), control


def test_it_answers_most_of_what_the_error_allows():
    margins = np.sort(np.random.default_rng(0).beta(2, 1, 100_000))[::-1]
    best = (usual(margins, 0).cumsum() / np.arange(1, 100_001) <= ERROR).mean()
    runs = [followed(usual, seed) for seed in range(8)]
    assert np.mean([wrong[alone].mean() for alone, wrong, _ in runs]) < ERROR
    assert np.mean([alone.mean() for alone, *_ in runs]) > 0.75 * best


@pytest.mark.parametrize(("risk", "failing"), [(shifting, 0), (hopeless, 0), (usual, 0.3)])
def test_the_guarantee_holds_whatever_the_traffic(risk, failing):
    runs = [followed(risk, seed, failing=failing) for seed in range(8)]
    excess = [(wrong & alone).sum() - ERROR * alone.sum() for alone, wrong, _ in runs]
    assert np.mean(excess) <= ALLOWANCE


def test_the_checks_estimate_the_wrong_answers_without_bias():
    runs = [followed(shifting, seed, 3200) for seed in range(20)]
    estimated = sum(control.counts["estimated_wrong"] for *_, control in runs)
    assert estimated == pytest.approx(sum((a & w).sum() for a, w, _ in runs), rel=0.25)


def test_it_answers_alone_again_once_it_can():
    alone, *_ = followed(recovering, 0)
    assert alone[: len(alone) // 4].mean() < 0.02
    assert alone[-1000:].mean() > 0.5
