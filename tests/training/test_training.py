"""Refit, roll back, tune, and start from a model that is already fine-tuned."""

import threading

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import nearfit
from nearfit.training.finetuning import network
from nearfit.training.finetuning.finetuning import pull_back
from nearfit.training.fit import Fitting
from tests import samples

ASKED = ["heavy rain is falling outside", "such bright hot sunshine"]


def weights(model, path):
    model.save(path)
    (folder,) = path.glob("data-*/base-*")
    return load_file(folder / "weights.safetensors") | load_file(folder / "encoder.safetensors")


def test_training_changes_the_encoder_and_frozen_does_not(encoder, tmp_path):
    name = "encoder.layer.0.intermediate.dense.weight"
    original = load_file(f"{encoder}/model.safetensors")[name]
    for frozen in (True, False):
        model = nearfit.fit(*samples.weather(), encoder=encoder, frozen=frozen, epochs=1)
        assert torch.equal(weights(model, tmp_path / str(frozen))[name], original) == frozen


def test_bfloat16_trains_but_never_moves_an_answer(encoder, figures, monkeypatch):
    def fitted(quick):
        monkeypatch.setattr(network, "QUICK_BFLOAT16", quick)
        texts, labels = samples.weather()
        return nearfit.fit(texts[::3], labels[::3], encoder=encoder, epochs=1)

    model = fitted(True)
    answers = model.predict(ASKED)
    assert [answer.label for answer in answers] == ["rain", "sun"]
    assert not np.array_equal(figures(fitted(False).predict(ASKED)), figures(answers))
    np.testing.assert_array_equal(figures(model.predict(ASKED)), figures(answers))


@pytest.mark.parametrize(("ideal", "kept"), [(12.0, 11.0), (7.2, 7.0), (-5.0, 4.0)])
def test_training_is_undone_as_far_as_that_lowers_the_loss(ideal, kept):
    layer = torch.nn.Linear(1, 1).requires_grad_(False)
    layer.weight.fill_(11.0)
    pull_back(
        {"w": layer.weight}, {"w": np.ones((1, 1), "f4")}, lambda: abs(float(layer.weight) - ideal)
    )
    assert float(layer.weight) == pytest.approx(kept)


def test_a_refit_keeps_nothing_of_a_removed_example(encoder, tmp_path, caplog):
    texts, labels = samples.weather()
    model = nearfit.fit([*texts, "my secret"], [*labels, "sun"], encoder=encoder, epochs=1)
    model.remove(61)
    assert "still live in its weights" in caplog.text
    assert model.info()["removed_but_in_base"] == 1
    model.refit(backup=False)
    never = nearfit.fit(texts, labels, encoder=encoder, epochs=1)
    ours, theirs = weights(model, tmp_path / "a"), weights(never, tmp_path / "b")
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
    assert model.info()["removed_but_in_base"] == 0


def test_a_refit_teaches_the_base_and_can_be_rolled_back(figures):
    vectors, groups = samples.clusters()
    model = nearfit.fit(vectors[groups < 2], [*"ab"] * 20)
    model.add(vectors[groups == 2], ["c"] * 20)
    asked = samples.clusters(3, 1)[0]
    before = figures(model.predict(asked))
    assert model.info()["unseen_by_base"] == 20
    model.refit()
    assert model.info()["unseen_by_base"] == 0
    assert model.predict(asked, method="base")[2].label == "c"
    model.roll_back()
    np.testing.assert_allclose(figures(model.predict(asked)), before, atol=1e-5)


def test_there_is_nothing_to_roll_back_to_at_first(weather):
    with pytest.raises(nearfit.InputError, match="no earlier base"):
        weather.roll_back()


@pytest.mark.parametrize("count", ["3", 2.5, True, -1])
def test_a_count_must_be_a_whole_number(weather, count):
    calls = {
        "k": lambda: weather.predict("hail", k=count),
        "evidence": lambda: weather.predict("hail", evidence=count),
        "limit": lambda: weather.check(count),
        "seed": lambda: weather.tune(seed=count),
        "epochs": lambda: weather.refit(epochs=count),
    }
    for name, call in calls.items():
        with pytest.raises(nearfit.InputError, match=f"{name} is {count!r}. Give a whole number"):
            call()


def test_changes_made_during_a_refit_are_kept(tmp_path, monkeypatch):
    nearfit.fit(samples.clusters()[0], [*"abc"] * 20).save(tmp_path / "m")
    model, other = nearfit.load(tmp_path / "m"), nearfit.load(tmp_path / "m")
    run, novel = Fitting.run, [[0, 0, 0, 0, 0, 0, 0, 5]]

    def meanwhile():
        other.add(novel, ["d"])
        other.remove(1)
        other.rename_label("b", "B")

    def interrupted(*arguments):
        monkeypatch.setattr(Fitting, "run", run)  # Erasing fits the base again too.
        thread = threading.Thread(target=meanwhile)
        thread.start()
        thread.join()
        return run(*arguments)

    monkeypatch.setattr(Fitting, "run", interrupted)
    model.refit()
    for opened in (model, other):
        assert opened.info()["labels"] == {"a": 19, "B": 20, "c": 20, "d": 1}
        answers = opened.predict([[0, 0, 0, 0, 0, 0, 0.1, 5], *samples.clusters()[0][:2] + 0.01])
        assert [answer.label for answer in answers] == ["d", "a", "B"]
        assert 1 not in [item.id for item in answers[1].evidence]


@pytest.mark.parametrize("source", ["stand-in", "unseen", "dev"])
def test_tuning_is_not_fooled_by_copies_or_by_what_the_base_has_seen(source):
    random = np.random.default_rng(0)
    vectors, labels = random.normal(size=(900, 40)), random.choice(["a", "b"], 900)
    first = 100 if source == "unseen" else 600
    model = nearfit.fit(np.repeat(vectors[:first], 2, 0), np.repeat(labels[:first], 2))
    if source == "unseen":
        model.add(np.repeat(vectors[100:600], 2, 0), np.repeat(labels[100:600], 2))
    model.tune((vectors[300:700], labels[300:700]) if source == "dev" else None)
    # The labels are noise, so an honest score is near a half.
    assert np.mean([answer.score for answer in model.predict(vectors[700:])]) < 0.62


def test_corrections_and_new_labels_work_after_tuning(encoder):
    texts, labels = samples.weather()
    model = nearfit.fit(texts[::2], labels[::2], encoder=encoder, frozen=True)
    settings = model.tune((texts[1::4], labels[1::4]))
    assert settings == model.info()["settings"]
    model.add(["flakes cover the road"], ["snow"])
    assert model.predict("flakes cover the roads")[0].label == "snow"


@pytest.mark.parametrize("kind", ["SequenceClassification", "TokenClassification"])
def test_a_fine_tuned_model_keeps_its_head_and_labels(encoder, tmp_path, kind):
    tagger = kind == "TokenClassification"
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"] if tagger else ["sun", "fog", "rain"]
    torch.manual_seed(0)
    loader = getattr(transformers, f"AutoModelFor{kind}")
    theirs = loader.from_pretrained(encoder, id2label=dict(enumerate(names))).eval()
    theirs.classifier.weight.data.normal_(0, 1)
    theirs.classifier.bias.data[2::2] -= 100 * tagger  # With no I tags, each word stands alone.
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    theirs.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    model = nearfit.fit(*(samples.trips() if tagger else samples.weather()), encoder=tmp_path)
    (answer,) = model.predict(ASKED[0], method="base")
    wanted = theirs(**tokenizer(ASKED[0], return_tensors="pt")).logits[0].softmax(-1)
    if tagger:
        tags = zip(ASKED[0].split(), wanted[1:-1].argmax(1).tolist(), strict=True)
        expected = [(word, names[tag][2:]) for word, tag in tags if tag]
        assert [(e.text, e.label) for e in answer.entities] == expected != []
    else:
        assert answer.scores == pytest.approx(
            dict(zip(names, wanted.tolist(), strict=True)), abs=1e-4
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"encoder": "."}, "Vectors are used as they are"),
        ({"dev": samples.clusters(30)}, "copies of stored ones"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(nearfit.InputError, match=message):
        nearfit.fit(*samples.clusters(), task="class", **options)


def test_a_stand_ins_thresholds_land_on_the_right_labels(encoder, caplog):
    random, (texts, labels) = np.random.default_rng(0), samples.weather()
    texts = [f"{text} {number}" for number in range(7) for text in texts]
    sets = [["clear"] * (x == "sun") + ["vague"] * (random.random() < 0.3) for x in labels * 7]
    model = nearfit.fit(texts, [["gone"], *sets[1:]], encoder=encoder, epochs=1)
    model.remove_label("gone")  # A new model would give the others other ids.
    caplog.set_level("INFO", "nearfit")
    model.tune()
    assert "stand-in" in caplog.text
    snapshot = model._handle.snapshot()
    ids, cuts = snapshot.view.columns.labels.ids, snapshot.settings.single.calibration.cuts
    assert set(cuts) == set(map(str, ids.values()))
    assert cuts[str(ids["vague"])] < cuts[str(ids["clear"])]
