"""Unlabelled inputs: they teach, are never shown, and can be erased."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import nearfit
from nearfit.core.errors import InputError
from nearfit.store import pool as storing
from tests import samples
from tests.model.test_fields import embed, tickets

CENTRES = np.random.default_rng(0).normal(size=(6, 32))
SECRET = "rain wet storm for Zebulon Quill"


def noisy(count, seed, shares=None):
    random = np.random.default_rng(seed)
    groups = np.arange(count) % 6 if shares is None else random.choice(6, count, p=shares)
    return CENTRES[groups] + 1.3 * random.normal(size=(count, 32)), [f"c{n}" for n in groups]


def right(model, inputs, labels):
    return np.mean([a.label == x for a, x in zip(model.predict(inputs), labels, strict=True)])


def bodies(count, seed):
    return [record["body"] for record, _ in tickets(count, seed)]


def bytes_of(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def rows_kept(folder):
    files = (load_file(file) for file in folder.rglob("weights.safetensors"))
    return [len(weights.get("pool.ids", ())) for weights in files]


@pytest.fixture
def texts(tmp_path):
    """A saved model of two texts, with a pool of 100 and a secret."""
    pool = [*dict.fromkeys(bodies(110, 1))][:100]
    few = ["wet cloud", "hot beach"], ["rain", "sun"]
    nearfit.fit(*few, pool=[*pool, SECRET], encoder=embed).save(tmp_path / "m")
    return nearfit.load(tmp_path / "m", encoder=embed)


@pytest.mark.parametrize("shares", [None, [0.5, *[0.1] * 5]], ids=["even", "skewed"])
def test_it_makes_one_example_a_label_go_further(shares):
    few, test = noisy(6, 1), noisy(600, 2, shares)
    model = nearfit.fit(*few, pool=noisy(900, 3, shares)[0])
    assert model.info()["settings"]["pool"] == "used"
    assert right(model, *test) > right(nearfit.fit(*few), *test) + 0.08


def test_it_is_dropped_if_held_out_examples_do_better_without():
    def by_one_coordinate(count, seed):
        vectors = noisy(count, seed)[0]
        return vectors, [str(value > 0) for value in vectors[:, 0] - vectors[:, 0].mean()]

    elsewhere = noisy(900, 3)[0]
    elsewhere[:, 0] = 0  # These say nothing of what matters, and draw the inputs away from it.
    model = nearfit.fit(*by_one_coordinate(90, 1), pool=elsewhere)
    assert (model.info()["pool"], model.info()["settings"]["pool"]) == (900, "hurts")
    asked, without = noisy(20, 2)[0], nearfit.fit(*by_one_coordinate(90, 1))
    assert [a.scores for a in model.predict(asked)] == [a.scores for a in without.predict(asked)]


def test_a_pool_that_is_too_small_changes_nothing():
    few, asked = noisy(6, 1), noisy(20, 2)[0]
    model = nearfit.fit(*few, pool=noisy(20, 3)[0])
    assert model.info()["settings"]["pool"] == "small"
    assert [a.scores for a in model.predict(asked)] == [
        a.scores for a in nearfit.fit(*few).predict(asked)
    ]


def test_answers_outlast_saving_and_do_not_depend_on_the_batch(tmp_path):
    model, asked = nearfit.fit(*noisy(6, 1), pool=noisy(900, 3)[0]), noisy(40, 2)[0]
    model.save(tmp_path / "m")
    loaded = nearfit.load(tmp_path / "m")
    for answer, vector in zip(model.predict(asked), asked, strict=True):
        assert loaded.predict([vector])[0].score == pytest.approx(answer.score, abs=1e-4)


def test_a_correction_counts_for_a_near_copy():
    model, (vector, *_) = nearfit.fit(*noisy(6, 1), pool=noisy(900, 3)[0]), noisy(6, 2)[0]
    model.add([vector], ["new"])
    assert model.predict([vector + 0.02])[0].label == "new"


def test_a_renewal_and_a_refit_keep_it_and_encode_none_of_it_again(tmp_path, texts):
    seen = []
    model = nearfit.load(tmp_path / "m", encoder=lambda batch: seen.extend(batch) or embed(batch))
    records = [*tickets(40, 2)]
    model.add([record["body"] for record, _ in records], [topic for _, topic in records])
    assert model.info()["settings"]["held_out"]
    assert SECRET not in seen
    model.refit()
    assert model.info()["pool"] == 101


def test_it_is_never_shown(tmp_path, texts):
    texts.export(tmp_path / "out.jsonl")
    (answer,) = texts.predict([SECRET + " again"], evidence=200)
    shown = json.dumps([answer.to_dict()["evidence"], [*texts.examples()], texts.log()])
    assert "Zebulon" not in shown + (tmp_path / "out.jsonl").read_text()
    assert texts.info()["examples"] == 2


@pytest.mark.parametrize("through_an_example", [False, True])
def test_an_input_can_be_erased(tmp_path, texts, through_an_example):
    assert b"Zebulon" in bytes_of(tmp_path / "m")
    if through_an_example:
        done = texts.remove(texts.add([SECRET], ["rain"]))
    else:
        done = texts.remove(text=SECRET)
    assert (done["pool"], texts.info()["pool"], texts.log()[0]["pool"]) == (1, 100, 1)
    assert b"Zebulon" not in bytes_of(tmp_path / "m")
    assert rows_kept(tmp_path / "m") == [100]
    with pytest.raises(InputError, match="No example has the text"):
        texts.remove(text=SECRET)


def test_a_refit_replaces_it_or_erases_it(tmp_path, texts):
    texts.refit(pool=bodies(30, 5), backup=False)
    assert texts.info()["pool"] == 30
    assert b"Zebulon" not in bytes_of(tmp_path / "m")
    texts.refit(pool=(), backup=False)
    assert "pool" not in texts.info()
    assert rows_kept(tmp_path / "m") == [0]


def test_erasing_says_that_a_base_kept_for_rolling_back_has_it(texts):
    texts.refit()
    assert "--roll-back" in texts.remove(text=SECRET)["warnings"][0]


def test_a_customer_cannot_tell_what_it_holds():
    rows = [{"text": "wet cloud", "label": "rain", "shop": "a"}]
    rows += [{"text": SECRET, "label": "sun", "shop": "b"}]
    model = nearfit.fit(rows, tenant="shop", pool=[SECRET, *bodies(30, 1)], encoder=embed)
    with pytest.raises(InputError, match="No example has the text"):
        model.remove(text=SECRET, where={"shop": "a"})
    theirs = {"where": {"shop": "b"}}
    told = [model.remove(text=SECRET, **theirs), model.info(**theirs), *model.log(**theirs)]
    assert not any("pool" in part for part in told)
    assert model.info()["pool"] == 30


def test_it_serves_records_with_several_outputs():
    records = [*tickets(12, 0)]
    rows = [{**record, "topic": topic, "wet": str(topic == "rain")} for record, topic in records]
    pool = [dict(record) for record, _ in tickets(80, 1)]
    how = {"fields": ["body", "plan"], "targets": ["topic", "wet"], "encoder": embed}
    model = nearfit.fit(rows, pool=pool, **how)
    assert all(part["settings"]["pool"] for part in model.info()["targets"].values())
    (answer,) = model.predict([{"body": "storm umbrella rain", "plan": "free"}])
    assert answer.targets["topic"].label == "rain"


def test_a_large_one_is_sampled_whatever_its_order(monkeypatch):
    monkeypatch.setattr(storing, "MOST_INPUTS", 10)
    inputs = [str(number) for number in range(200)]
    sample = storing.sample_of(inputs * 2)
    assert len(sample) == 10
    assert sample == storing.sample_of(inputs[::-1])


def test_entities_and_empty_files_are_refused(tmp_path, encoder):
    with pytest.raises(InputError, match="not entities"):
        nearfit.fit(*samples.trips(), pool=["Peter flew"], encoder=encoder, frozen=True)
    (tmp_path / "empty.txt").write_text("\n")
    with pytest.raises(InputError, match=r"empty\.txt"):
        nearfit.fit(names=["rain", "sun"], pool=tmp_path / "empty.txt", encoder=embed)


def test_a_fine_tuned_base_takes_one(encoder):
    model = nearfit.fit(*samples.weather(), pool=bodies(150, 1), encoder=encoder, epochs=1)
    assert model.info()["settings"]["pool"] in ("used", "hurts")
    assert model.predict(["heavy rain is falling outside"])[0].label == "rain"


def test_vote_finds_a_stored_input_as_its_own_nearest():
    inputs, labels = noisy(6, 1)
    model = nearfit.fit(inputs, labels, pool=noisy(600, 2)[0])
    assert model.info()["settings"]["pool"] == "used"
    similarities = [a.evidence[0].similarity for a in model.predict(inputs, method="vote")]
    np.testing.assert_allclose(similarities, 1, atol=1e-3)
