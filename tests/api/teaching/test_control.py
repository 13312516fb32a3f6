"""The error is held, on made-up traffic whose true error is known."""

import numpy as np
import pytest

from nearfit.api.teaching.control import ALLOWANCE, LOAN, Control

ERROR = 0.05


def falling(margins, _):
    return 0.6 * (1 - margins) ** 2


def shifting(margins, share):
    """Halfway, the surest answers go wrong: those that are checked least."""
    return falling(margins, share) + 0.4 * (share > 0.5) * (margins > 0.8)


def hopeless(margins, _):
    return 0.3 + 0 * margins


def recovering(margins, share):
    return (hopeless if share < 0.3 else falling)(margins, share)


def followed(risk, seed, count=6400, at_once=32, failing=0.0, error=ERROR):
    """Give, for each input, whether it was answered alone, and whether the answer was wrong."""
    random, control, alone, wrongs = np.random.default_rng(seed), Control(error), [], []
    for start in range(0, count, at_once):
        margins = random.beta(2, 1, at_once)
        wrong = random.random(at_once) < risk(margins, start / count)
        chances, draws, known = control.chances(margins), random.random(at_once), {}
        while (decision := control.decide(margins, chances, draws, known)).wanted:
            known |= {n: None if random.random() < failing else wrong[n] for n in decision.wanted}
        control.learn(margins, known, decision)
        assert control.balance > 0
        alone += [n in decision.alone for n in range(at_once)]
        wrongs += [*wrong]
    return np.array(alone), np.array(wrongs), control


def test_it_answers_most_of_what_the_error_allows():
    margins = np.sort(np.random.default_rng(0).beta(2, 1, 100_000))[::-1]
    best = (falling(margins, 0).cumsum() / np.arange(1, 100_001) <= ERROR).mean()
    runs = [followed(falling, seed) for seed in range(8)]
    assert np.mean([wrong[alone].mean() for alone, wrong, _ in runs]) < ERROR
    assert np.mean([alone.mean() for alone, *_ in runs]) > 0.75 * best


@pytest.mark.parametrize(("risk", "failing"), [(shifting, 0), (hopeless, 0), (falling, 0.3)])
@pytest.mark.parametrize("count", [640, 6400])
def test_the_guarantee_holds_whatever_the_traffic(risk, failing, count):
    runs = [followed(risk, seed, count, failing=failing) for seed in range(8)]
    earned = ERROR * np.array([alone.sum() for alone, *_ in runs])
    allowed = earned + ALLOWANCE + np.minimum(LOAN, earned)
    assert np.mean([(wrong & alone).sum() for alone, wrong, _ in runs]) <= allowed.mean()


@pytest.mark.parametrize("at_once", [4, 32])
def test_a_short_stream_that_turns_stays_near_the_error(at_once):
    def turning(margins, share):
        return 0.1 * (1 - margins) ** 3 + 0.6 * (0.6 < share < 0.8)

    runs = [followed(turning, seed, 800, at_once, error=0.02) for seed in range(6)]
    alone = sum(alone.sum() for alone, *_ in runs)
    assert alone > 0.2 * 800 * len(runs)
    assert sum((alone & wrong).sum() for alone, wrong, _ in runs) <= 0.03 * alone
    assert sum(control.counts["estimated_wrong"] for *_, control in runs) <= 0.03 * alone


def test_with_no_error_given_a_noisy_teacher_is_asked_little():
    def noisy(margins, share):
        return 0.1 + 0.9 * falling(margins, share)

    def asked(risk):
        return 1 - followed(risk, 0, 3200, error=None)[0][-1000:].mean()

    assert asked(noisy) < 0.15
    assert asked(lambda margins, _: 0.45 + 0 * margins) > 0.95  # It cannot learn this task.


def test_the_checks_estimate_the_wrong_answers_without_bias():
    runs = [followed(shifting, seed, 3200) for seed in range(20)]
    estimated = sum(control.counts["estimated_wrong"] for *_, control in runs)
    assert estimated == pytest.approx(sum((a & w).sum() for a, w, _ in runs), rel=0.25)


def test_it_answers_alone_again_once_it_can():
    alone, *_ = followed(recovering, 0)
    assert alone[: len(alone) // 4].mean() < 0.02
    assert alone[-1000:].mean() > 0.5
