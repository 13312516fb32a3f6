"""Any encoder that `transformers` loads gives the states that it gives there."""

import numpy as np
import pytest
import torch
import transformers

import nearfit
from nearfit.cli import main
from tests.encoders.parts import TEXTS, TRAINED, assert_vectors, frozen, means, tiny

RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8}
FAMILIES = {
    **{name: (name, {}) for name in ("bert", "roberta", "distilbert", "mpnet", "xlm-roberta")},
    **{name: (name, {}) for name in ("electra", "t5", "albert", "gpt2", "bart")},
    "modernbert": ("modernbert", {"local_attention": 8}),
    "deberta": ("deberta-v2", RELATIVE),
    "padding 0": ("roberta", {"pad_token_id": 0}),
    "padding 3": ("roberta", {"pad_token_id": 3}),
    "decoder": ("bert", {"is_decoder": True}),
    "gelu_new": ("bert", {"hidden_act": "gelu_new"}),
    "silu": ("roberta", {"hidden_act": "silu"}),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_saved_model_has_the_vectors_that_transformers_gives(name, tmp_path):
    family, settings = FAMILIES[name]
    theirs = tiny(tmp_path / "encoder", family, **settings)
    frozen(tmp_path / "encoder").save(tmp_path / "model")
    model = nearfit.load(tmp_path / "model")
    assert model.info()["runtime"] == "onnxruntime"
    assert_vectors(model, means(theirs[0].encoder if name == "bart" else theirs[0], theirs[1]))


@pytest.mark.parametrize("name", ["mpnet", "padding 0", "modernbert", "deberta", "t5"])
def test_torch_trains_what_onnx_runtime_then_runs(name, tmp_path):
    family, settings = FAMILIES[name]
    theirs = tiny(tmp_path, family, **settings)
    model = nearfit.fit(TRAINED, [text[0] for text in TRAINED], encoder=tmp_path, epochs=2)
    with pytest.raises(AssertionError, match="Not equal"):  # Training has moved the vectors.
        assert_vectors(model, means(*theirs, TRAINED), TRAINED)
    by_torch = [answer.base.scores for answer in model.predict(TEXTS, method="full", k=2)]
    for answer, scores in zip(model.predict(TEXTS, method="base"), by_torch, strict=True):
        assert answer.scores == pytest.approx(scores, abs=1e-4)
    assert model.predict("a c", method="top")[0].rung == "top"


@pytest.mark.parametrize(
    ("family", "settings", "window"),
    [
        ("longformer", {"attention_window": 4}, 18),
        ("data2vec-text", {}, 18),
        ("roberta-prelayernorm", {"pad_token_id": 3}, 16),
        ("electra", {}, 20),
    ],
)
def test_a_window_takes_all_the_positions_that_there_are(tmp_path, family, settings, window):
    theirs = tiny(tmp_path, family, max_position_embeddings=20, **settings)
    full = " ".join(("abcdefg" * 3)[: window - 2])
    expected = means(*theirs, ["a", full, full])
    texts = ["a", full, f"{full} {full}"]
    assert_vectors(model := frozen(tmp_path, texts), expected, texts)
    assert all(answer.label for answer in model.predict(["a " * size for size in range(15, 21)]))


@pytest.mark.filterwarnings("ignore")  # those of torch's exporter
def test_an_onnx_file_whose_positions_start_past_its_padding_reads_long_texts(tmp_path):
    theirs, _ = tiny(tmp_path, "data2vec-text", max_position_embeddings=20)
    (tmp_path / "model.safetensors").unlink()

    class States(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = theirs

        def forward(self, ids):
            return self.model(ids).last_hidden_state

    torch.onnx.export(
        States().eval(),
        (torch.full((1, 5), 4),),
        tmp_path / "model.onnx",
        dynamo=False,
        input_names=["input_ids"],
        dynamic_axes={"input_ids": {0: "windows", 1: "tokens"}},
    )
    assert frozen(tmp_path, ["a b", "c"]).predict("a b " * 9)[0].label in "xy"


@pytest.mark.parametrize("fault", ["fails", "is wrong"])
def test_an_encoder_that_will_not_export_runs_on_torch_and_info_says_so(
    tmp_path, monkeypatch, capsys, fault
):
    forward = transformers.ElectraModel.forward

    def awkward(self, input_ids, **more):
        output = forward(self, input_ids, **more)
        if fault == "fails":  # ONNX has no such operator.
            output.last_hidden_state = output.last_hidden_state.erfinv().nan_to_num(0, 0, 0)
        elif input_ids.shape[1] > 100:  # A trace keeps the branch that it took.
            output.last_hidden_state = output.last_hidden_state + 1
        return output

    monkeypatch.setattr(transformers.ElectraModel, "forward", awkward)
    theirs = tiny(tmp_path / "encoder", "electra")
    frozen(tmp_path / "encoder", TEXTS[:4]).save(tmp_path / "model")
    assert_vectors(nearfit.load(tmp_path / "model"), means(*theirs, TEXTS[:4]), TEXTS[:4])
    assert main(["info", str(tmp_path / "model")]) == 0
    assert "torch, since the encoder has no ONNX graph" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["bert", "roberta", "distilbert", "mpnet", "electra", "deberta", "modernbert", "albert"]
)
@pytest.mark.parametrize("inputs", [TEXTS, [("a b", "c"), ("d", "e f g h")]], ids=["text", "pair"])
def test_a_fine_tuned_classifier_keeps_its_own_scores(name, inputs, tmp_path):
    family, settings = FAMILIES[name]
    theirs, tokenizer = tiny(tmp_path, family, "ForSequenceClassification", **settings)
    expected = theirs(**tokenizer(inputs, padding=True, return_tensors="pt")).logits.softmax(1)

    answers = nearfit.fit(inputs[:1], ["x"], encoder=tmp_path).predict(inputs, method="base")
    scores = [[answer.scores[label] for label in "xyz"] for answer in answers]
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_a_refit_keeps_a_checkpoints_own_head_and_labels(tmp_path):
    tiny(tmp_path, "bert", "ForSequenceClassification")
    model = nearfit.fit(TRAINED, ["x", "y"] * 8, encoder=tmp_path)
    model.rename_label("z", "last")
    model.add(["h h h"], ["new"])
    before = [answer.scores for answer in model.predict(TEXTS, method="base")]
    model.refit()
    assert model.info()["labels"] == {"x": 8, "y": 8, "last": 0, "new": 1}
    assert [answer.scores for answer in model.predict(TEXTS, method="base")] == before
    assert model.predict("h h h h")[0].label == "new"


def test_a_head_that_gives_several_scores_is_refused(tmp_path):
    tiny(tmp_path, "bert", "ForSequenceClassification", problem_type="regression")
    with pytest.raises(nearfit.InputError, match="gives 3 scores"):
        frozen(tmp_path)


def test_a_cross_encoders_logits_are_put_on_the_scale_of_the_scores(tmp_path):
    theirs, tokenizer = tiny(tmp_path, "bert", "ForSequenceClassification", id2label={0: "LABEL_0"})
    pairs = [("a b", text) for text in [*TRAINED, *TEXTS[:4]]]
    with torch.no_grad():
        logits = theirs(**tokenizer(pairs, padding=True, return_tensors="pt")).logits[:, 0].numpy()
    scores = 50 + 10 * (logits - logits.mean()) / logits.std()
    model = nearfit.fit(pairs[:16], scores[:16], encoder=tmp_path, task="score")
    values = [answer.value for answer in model.predict(pairs[16:], method="base")]
    np.testing.assert_allclose(values, scores[16:], atol=0.05)
    with pytest.raises(nearfit.InputError, match="at least 8 examples"):
        nearfit.fit(pairs[:3], scores[:3], encoder=tmp_path, task="score")
