"""The error is held, on made-up traffic whose true error is known."""

import numpy as np
import pytest

from nearfit.api.teaching.control import ALLOWANCE, LOAN, Control, Guesses, decide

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


def followed_together(outputs, seed, count, at_once=32, failing=0.0):
    """`outputs` has each one's risk and allowed error.

    Gives whether each input was answered alone, and by output the wrong answers and the control.
    """
    random, alone, wrongs = np.random.default_rng(seed), [], {name: [] for name in outputs}
    controls = {name: Control(error) for name, (_, error) in outputs.items()}
    for start in range(0, count, at_once):
        guesses, asked = {}, set()
        for name, (risk, _) in outputs.items():
            margins = random.beta(2, 1, at_once)
            wrongs[name] += [*(random.random(at_once) < risk(margins, start / count))]
            guesses[name] = Guesses.of(controls[name], dict(enumerate(margins)))
        draws = dict(enumerate(random.random(at_once)))
        while wanted := decide(controls, guesses, draws):
            asked |= {*wanted}
            for name, part in guesses.items():
                wrong = wrongs[name][start:]
                part.wrong |= {n: None if random.random() < failing else wrong[n] for n in wanted}
        assert all(control.balance > 0 for control in controls.values())
        alone += [n not in asked for n in range(at_once)]
    return np.array(alone), {name: np.array(wrong) for name, wrong in wrongs.items()}, controls


def followed(risk, seed, count=6400, at_once=32, failing=0.0, error=ERROR):
    alone, wrongs, controls = followed_together({"": (risk, error)}, seed, count, at_once, failing)
    return alone, wrongs[""], controls[""]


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


def test_each_of_several_outputs_keeps_its_own_error_and_estimates_it():
    outputs = {"strict": (falling, ERROR), "turning": (shifting, 0.15)}
    runs = [followed_together(outputs, seed, 3200) for seed in range(12)]
    alone = sum(alone.sum() for alone, *_ in runs)
    assert alone > 0.2 * 3200 * len(runs)
    for name, (_, error) in outputs.items():
        wrong = sum((alone & wrongs[name]).sum() for alone, wrongs, _ in runs)
        assert 0.5 * error < wrong / alone < 1.2 * error  # The guarantee allows twice as much.
        estimated = sum(controls[name].counts["estimated_wrong"] for *_, controls in runs)
        assert estimated == pytest.approx(wrong, rel=0.25)


def test_it_answers_alone_again_once_it_can():
    alone, *_ = followed(recovering, 0)
    assert alone[: len(alone) // 4].mean() < 0.02
    assert alone[-1000:].mean() > 0.5
