from collections import Counter

import numpy as np
import pytest

from nearfit import Map


def test_any_listed_translation_counts_and_a_word_without_a_vector_lowers_coverage():
    source = {"one": [1, 0], "two": [0, 1], "dog": [1, 1], "cat": [-1, 1]}
    target = {"uno": [1, 0], "dos": [0, 1], "can": [1, 1], "mesa": [-1, 1]}
    target |= {"perro": [1, -1], "gato": [-1, -1], "yac": [0, -1]}
    fitted = Map.fit(source, target, [("one", "uno"), ("two", "dos")], method="ridge")
    assert [answer.label for answer in fitted.apply(["dog", "cat"])] == ["can", "mesa"]

    result = fitted.evaluate([("dog", "perro"), ("dog", "can"), ("cat", "gato"), ("yak", "yac")])
    assert (result.inputs, result.precision[1]) == (2, 0.5)
    assert result.coverage == pytest.approx(2 / 3)
    assert result.seen[1] is None
    assert result.harmonic_mean[1] is None


@pytest.fixture(scope="module")
def judged(photos):
    """An evaluation, with the 20 best labels and the 20 best unseen ones that it is about."""
    fitted = photos.fit(method="ridge", shrink=30)
    ranked, barred = (
        [[c.label for c in a.candidates] for a in fitted.apply(photos.words, k=20, unseen_only=on)]
        for on in (False, True)
    )
    return fitted.evaluate(photos.test), ranked, barred


@pytest.mark.parametrize("k", [1, 5, 10])
def test_precision_is_counted_for_seen_and_unseen_labels(judged, photos, k):
    result, ranked, barred = judged
    gold = [label for _, label in photos.test]
    seen = np.isin(gold, [label for _, label in photos.train])
    right, right_barred = (
        np.array([label in best[:k] for label, best in zip(gold, lists, strict=True)])
        for lists in (ranked, barred)
    )
    on_seen, on_unseen = right[seen].mean(), right[~seen].mean()
    assert (result.precision[k], result.seen_inputs) == (right.mean(), 60)
    assert (result.seen[k], result.unseen[k]) == (on_seen, on_unseen)
    assert result.unseen_only[k] == right_barred[~seen].mean()
    assert result.harmonic_mean[k] == pytest.approx(2 * on_seen * on_unseen / (on_seen + on_unseen))


def test_hubs_are_counted_among_the_twenty_best(judged):
    result, ranked, _ = judged
    counts = Counter(label for best in ranked for label in best)
    assert result.hub_share == np.mean([counts[best[0]] > 5 for best in ranked])
    assert result.hub_histogram == Counter(counts[f"class{i}"] for i in range(200))
    assert list(result.hubs.values()) == [count for _, count in counts.most_common(10)]
    assert all(counts[hub] == count for hub, count in result.hubs.items())


def test_pollution_is_the_share_of_top_answers_that_are_training_labels(judged, photos):
    result, ranked, _ = judged
    seen = {label for _, label in photos.train}
    assert result.pollution == np.mean([best[0] in seen for best in ranked])


def test_test_sources_may_come_from_other_vectors(world):
    fitted = world.fit(method="ridge")
    renamed = [f"new-{word}" for word in world.source[0]], world.source[1]
    pairs = [(f"new-{word}", label) for word, label in world.test]
    assert fitted.evaluate(pairs, vectors=renamed) == fitted.evaluate(world.test)


def test_testing_on_training_words_is_pointed_out(world, caplog):
    world.fit(method="ridge").evaluate(world.train[:3] + world.test)
    assert "trained on 3 of the sources" in caplog.text
