"""What `auto` holds out, and what it makes of it."""

from dataclasses import replace

import numpy as np
import pytest

from nearfit import InputError, Map
from nearfit.maps import held_out


@pytest.mark.parametrize("per_label", [1, 10])
def test_a_fold_shares_no_source_with_its_queries_and_withholds_whole_labels(per_label):
    pairs = np.column_stack([np.arange(200), np.arange(200) // per_label])
    folds = held_out.folds(pairs, by_label=True, seed=0)
    for fold in folds:
        assert not np.isin(fold.queries, fold.train[:, 0]).any()
        assert (fold.unseen == ~np.isin(fold.queries // per_label, fold.train[:, 1])).all()
    withheld = np.concatenate([fold.queries[fold.unseen] for fold in folds])
    assert sorted(withheld) == list(range(200))


def test_the_seen_penalty_lets_unseen_classes_win(photos, random):
    # Each unseen class has three seen relatives, which take its photos unless they are held back.
    meanings = random.normal(size=(200, 48))
    meanings[:40] += 1.5 * np.tile(random.normal(size=(10, 48)), (4, 1))
    looks = meanings[:40] @ random.normal(size=(48, 48)) + 3 * random.normal(size=(40, 48))
    rows = np.repeat(looks, 10, axis=0) + 2 * random.normal(size=(400, 48))
    families = replace(photos, source=(photos.source[0], rows), target=(photos.target[0], meanings))
    plain, fair = (
        families.fit(method="ridge", extras=extras).evaluate(families.test)
        for extras in ([], ["seen-penalty"])
    )
    assert fair.pollution < plain.pollution - 0.1
    assert fair.harmonic_mean[1] > plain.harmonic_mean[1] + 0.1


def test_auto_beats_ridge_on_polluted_classes(photos):
    ridge, auto = (photos.fit(method=m).evaluate(photos.test) for m in ("ridge", "auto"))
    assert auto.harmonic_mean[1] > ridge.harmonic_mean[1] + 0.05


def test_there_is_no_seen_penalty_when_every_label_is_seen(photos):
    names, rows = photos.target
    closed = replace(photos, target=(names[:30], rows[:30]))
    assert closed.fit().info()["settings"]["seen_penalty"] == 0


def test_auto_leaves_out_chimeras_where_they_do_not_help(world):
    assert world.fit(extras=[]).info()["settings"]["chimeras"] == 0


def test_auto_keeps_what_the_user_fixed(world):
    fixed = {"retrieval": "softmax", "shrink": 3.0, "chimeras": 5}
    assert fixed.items() <= world.fit(**fixed).info()["settings"].items()


def spelled(world, random, rename):
    """The world with words of random letters, whose sources are `rename(label)`."""
    labels = ["".join(random.choice(list("abcdefghijklmnop"), 8)) for _ in range(400)]
    pairs = [(rename(label), label) for label in labels]
    source = [word for word, _ in pairs], world.source[1]
    target = labels, world.target[1]
    return replace(world, source=source, target=target, train=pairs[:150], test=pairs[150:])


def test_auto_uses_spelling_between_related_languages(languages, random):
    world = spelled(languages(noise=0.7), random, lambda label: label[:-2] + "zz")
    with_it, without = (world.fit(extras=e).evaluate(world.test) for e in (None, []))
    assert with_it.precision[1] > without.precision[1] + 0.2


def test_auto_does_not_read_the_answer_off_a_scans_name(languages, random):
    world = spelled(languages(noise=0.7), random, lambda label: f"scan-{label}")
    assert world.fit().info()["settings"]["spelling"] == 0


def test_auto_finds_the_few_dimensions_that_matter(random):
    meanings = random.normal(size=(160, 6))
    signal = meanings @ random.normal(size=(6, 20)) / 6**0.5
    scans = np.hstack([signal, 1.5 * random.normal(size=(160, 200))])
    pairs = [(f"scan{i}", f"word{i}") for i in range(160)]
    source, target = (list(names) for names in zip(*pairs, strict=True))
    ridge, auto = (
        Map.fit((source, scans), (target, meanings), pairs[:60], method=m).evaluate(pairs[60:])
        for m in ("ridge", "auto")
    )
    assert auto.unseen_only[5] > ridge.unseen_only[5] + 0.2


@pytest.mark.parametrize("count", [1, 2, 5])
def test_too_few_pairs_give_ridge_and_a_warning(world, caplog, count):
    assert replace(world, train=world.train[:count]).fit().info()["settings"]["method"] == "ridge"
    assert "too few pairs" in caplog.text


def test_an_extra_that_needs_held_out_pairs_says_so(world):
    with pytest.raises(InputError, match="too few pairs"):
        replace(world, train=world.train[:3]).fit(method="ridge", extras=["local"])
