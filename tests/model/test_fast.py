"""The method `fast`, on a model that has enough examples to set its threshold."""

import itertools

import numpy as np
import pytest

import nearfit
from tests import samples

THINGS = {
    "food": ["pasta", "soup", "bread", "pizza", "salad"],
    "sport": ["tennis", "football", "hockey", "rugby", "golf"],
    "music": ["guitar", "piano", "violin", "jazz", "opera"],
}
FRAMES = [
    f"{who} {verb} {{}}"
    for who in ("we", "they", "you")
    for verb in ("like", "want", "miss", "hate")
]
CLEAR, MIXED = ["I like pasta", "I miss tennis", "I want piano"], "guitar or football or soup"


@pytest.fixture(scope="module", params=["class", "multilabel"])
def fitted(request, encoder, tmp_path_factory):
    rows = [
        (f.format(t), label)
        for label, things in THINGS.items()
        for t, f in itertools.product(things, FRAMES)
    ]
    targets = [label if request.param == "class" else [label] for _, label in rows]
    path = tmp_path_factory.mktemp("fast") / "model"
    nearfit.fit([text for text, _ in rows], targets, encoder=encoder, frozen=True).save(path)
    return path


@pytest.fixture
def model(fitted, copy_of):
    return nearfit.load(copy_of(fitted))


def label(answer):
    return answer.label or " ".join(answer.labels)


def teach(model, text, name):
    return model.add([text], [name if model.info()["task"] == "class" else [name]])


def test_clear_inputs_run_no_layer_and_keep_their_evidence(model, monkeypatch):
    monkeypatch.setattr("onnxruntime.InferenceSession.run", None)
    for answer, wanted in zip(model.predict(CLEAR, method="fast"), THINGS, strict=True):
        assert (label(answer), answer.rung, answer.base.no_answer) == (wanted, "words", "skipped")
        assert 0.5 < answer.score <= 1
        assert all(wanted in item.label for item in answer.evidence) and len(answer.evidence) == 5


def test_an_unclear_input_gets_the_answer_of_single(model, figures):
    (fast,), (single,) = (model.predict(MIXED, method=method) for method in ("fast", "single"))
    assert fast.rung == "local"
    np.testing.assert_allclose(figures([fast]), figures([single]), atol=1e-6)


def test_the_batch_changes_nothing(model, figures):
    asked = [CLEAR[0], MIXED, "", *CLEAR[1:]]
    alone = [model.predict([text], method="fast")[0] for text in asked]
    together = model.predict(asked, method="fast")
    assert [answer.rung for answer in together] == [answer.rung for answer in alone]
    np.testing.assert_allclose(figures(together), figures(alone), atol=1e-4)


def test_a_correction_counts_at_once_for_a_paraphrase(model):
    asked = CLEAR[0]
    assert [(label(a), a.rung) for a in model.predict(asked, method="fast")] == [("food", "words")]
    (number,) = teach(model, "I like pasta!", "film")
    (answer,) = model.predict(asked, method="fast")
    assert (label(answer), answer.evidence[0].id) == ("film", number)


def test_the_very_same_input_wins(model):
    teach(model, "we like pasta", "sport")
    (answer,) = model.predict("we like pasta", method="fast")
    assert (label(answer), answer.rung) == ("sport", "memory")


def test_with_no_threshold_it_says_so_once_and_answers_as_single(encoder, caplog):
    model = nearfit.fit(*samples.weather(), encoder=encoder, frozen=True)
    assert [model.predict("rain falls", method="fast")[0].rung for _ in "ab"] == ["local"] * 2
    assert caplog.text.count("`nearfit tune` sets it") == 1
