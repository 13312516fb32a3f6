"""A sentence-transformers model gives the vectors that sentence-transformers gives."""

import json

import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import nearfit
from nearfit.cli import main
from tests import samples
from tests.encoders.parts import TEXTS, TRAINED, assert_vectors, frozen, tiny

MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
STATES = {"method": "forward", "method_output_name": "last_hidden_state"}
PROMPT = {"prompts": {"query": "h h g "}, "default_prompt_name": "query"}


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    tiny(folder := tmp_path_factory.mktemp("bert"))
    return str(folder)


@pytest.fixture
def saved(transformer, tmp_path):
    def save(pooling, *after, length=None, **options):
        first = modules.Transformer(transformer, max_seq_length=length)
        model = SentenceTransformer(modules=[first, pooling, *after], device="cpu", **options)
        model.save(str(tmp_path / "encoder"), create_model_card=False)
        return model

    torch.manual_seed(0)
    return save


def reloaded(tmp_path, texts=TEXTS, **options):
    frozen(tmp_path / "encoder", texts, **options).save(tmp_path / "model")
    return nearfit.load(tmp_path / "model")


def test_the_default_encoder_gives_its_published_vectors():
    texts = samples.weather()[0][::7]
    assert_vectors(frozen(None, texts), SentenceTransformer(samples.MINILM).encode(texts), texts)


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("mode", [*MODES, ("cls", "mean_sqrt_len_tokens")], ids=str)
def test_a_models_pooling_and_prompt_are_followed(saved, tmp_path, mode, include_prompt):
    theirs = saved(modules.Pooling(16, mode, include_prompt), **PROMPT)
    assert_vectors(reloaded(tmp_path), theirs.encode(TEXTS))


def test_pooling_in_the_older_form_is_followed(saved, tmp_path):
    theirs = saved(modules.Pooling(16, "cls"))
    older = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (tmp_path / "encoder/1_Pooling/config.json").write_text(json.dumps(older))
    assert_vectors(reloaded(tmp_path), theirs.encode(TEXTS))


def test_the_layers_after_pooling_are_run(saved, tmp_path):
    theirs = saved(
        modules.Pooling(16, ("max", "mean")),
        modules.Dense(32, 12),
        modules.Normalize(),
        modules.Dense(12, 9, bias=False, activation_function=torch.nn.GELU(), use_residual=True),
        modules.LayerNorm(9),
        modules.Dense(9, 20, activation_function=None),
        modules.Normalize(),
    )
    assert_vectors(reloaded(tmp_path), theirs.encode(TEXTS))


def test_a_text_past_its_length_is_read_in_windows_of_that_length(saved, tmp_path):
    theirs = saved(modules.Pooling(16, "cls"), length=13, **PROMPT)
    texts = [
        "a b c d e f g h",
        "b c",
        "a b c d e f g h " * 2,
    ]  # The last is the first window twice.
    assert_vectors(reloaded(tmp_path, texts), theirs.encode(texts), texts)


def test_the_flags_override_the_model_and_a_refit_keeps_them(saved, tmp_path):
    expected = saved(modules.Pooling(16, "max")).encode(TEXTS, prompt="b a ")
    plain = saved(modules.Pooling(16, "cls"), **PROMPT).encode(TEXTS, prompt="")
    frozen(tmp_path / "encoder").export(tmp_path / "examples.csv")
    words = [tmp_path / "examples.csv", "-o", tmp_path / "model", "--encoder", tmp_path / "encoder"]
    assert main(["fit", *map(str, words), "--frozen", "--prompt", "b a ", "--pooling", "max"]) == 0
    model = nearfit.load(tmp_path / "model")
    assert_vectors(model, expected)
    model.refit()
    assert_vectors(model, expected)
    model.refit(prompt="", pooling="cls")
    assert_vectors(model, plain)


def test_it_is_fine_tuned_through_its_own_pooling_and_layers(saved, tmp_path):
    saved(
        modules.Pooling(16, ("max", "cls"), include_prompt=False), modules.Dense(32, 12), **PROMPT
    )
    texts = [f"{a} {b} {c}" for a in "ab" for b in "cdef" for c in "gh"]
    model = nearfit.fit(texts, [text[0] for text in texts], encoder=tmp_path / "encoder")
    by_torch = model.predict("a e", method="full")[0].base
    assert model.predict("a e", method="base")[0].scores == pytest.approx(by_torch.scores, abs=1e-4)


def test_a_prompt_moves_no_entity(encoder):
    model = nearfit.fit(*samples.trips(), encoder=encoder, frozen=True, prompt="Anna says: ")
    (answer,) = model.predict("Peter flew to Oslo today")
    assert [(e.start, e.text) for e in answer.entities] == [(0, "Peter"), (14, "Oslo")]


def test_a_module_that_cannot_be_run_is_refused_by_name(saved, tmp_path):
    saved(modules.Pooling(16), modules.Normalize())
    file = tmp_path / "encoder/modules.json"
    file.write_text(file.read_text().replace('.Normalize"', '.CNN"'))
    with pytest.raises(nearfit.InputError, match="has a CNN module"):
        frozen(tmp_path / "encoder")


def change(file, **settings):
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_the_transformers_settings_are_found_under_an_older_name(saved, tmp_path, family):
    saved(modules.Pooling(16, "cls"))
    (tmp_path / "encoder/sentence_bert_config.json").unlink()
    file = tmp_path / f"encoder/sentence_{family}_config.json"
    file.write_text('{"max_seq_length": 6, "do_lower_case": true}')
    texts = ["A B C D", "B c", "a b c d " * 2]
    assert_vectors(
        reloaded(tmp_path, texts), SentenceTransformer(str(file.parent)).encode(texts), texts
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"processing_kwargs": {"text": {"max_length": 6}}},
        {"tokenizer_args": {"model_max_length": 6}, "model_args": {"trust_remote_code": True}},
    ],
)
def test_a_length_among_the_tokenizers_options_is_followed(saved, tmp_path, settings):
    saved(modules.Pooling(16, "cls"))
    change(file := tmp_path / "encoder/sentence_bert_config.json", **settings)
    texts = ["a b c d", "b c", "a b c d " * 2]
    assert_vectors(
        reloaded(tmp_path, texts), SentenceTransformer(str(file.parent)).encode(texts), texts
    )


def test_vectors_are_cut_to_truncate_dim(saved, tmp_path):
    theirs = saved(modules.Pooling(16), modules.Normalize(), truncate_dim=5)
    assert_vectors(reloaded(tmp_path), theirs.encode(TEXTS))
    model = nearfit.fit(TRAINED, [*"xy"] * 8, encoder=tmp_path / "encoder", epochs=1)
    assert model.predict("a e", method="full")[0].base.scores == pytest.approx(
        model.predict("a e", method="base")[0].scores, abs=1e-4
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"modality_config": {"text": STATES, "message": STATES}}, "chat template"),
        ({"modality_config": {"text": STATES | {"method_output_name": "pooler_output"}}}, "pooler"),
        ({"processing_kwargs": {"text": {"add_special_tokens": False}}}, "add_special_tokens"),
        ({"config_args": {"num_hidden_layers": 1}}, "num_hidden_layers"),
    ],
)
def test_a_setting_that_would_change_its_vectors_is_refused(saved, tmp_path, settings, cause):
    saved(modules.Pooling(16))
    change(tmp_path / "encoder/sentence_bert_config.json", **settings)
    with pytest.raises(nearfit.InputError, match=cause):
        frozen(tmp_path / "encoder")


def test_a_module_of_the_models_own_code_is_not_taken_for_its_namesake(saved, tmp_path):
    saved(modules.Pooling(16))
    first, pooling = json.loads((file := tmp_path / "encoder/modules.json").read_text())
    file.write_text(json.dumps([first | {"type": "custom_st.Transformer"}, pooling]))
    with pytest.raises(nearfit.InputError, match=r"has a custom_st\.Transformer module"):
        frozen(tmp_path / "encoder")


def test_a_pooling_that_has_lost_its_settings_is_refused(saved, tmp_path):
    saved(modules.Pooling(16, "cls"))
    (tmp_path / "encoder/1_Pooling/config.json").unlink()
    with pytest.raises(nearfit.InputError, match=r"no 1_Pooling/config\.json"):
        frozen(tmp_path / "encoder")


def test_a_cross_encoder_that_it_saved_keeps_its_head(tmp_path):
    tiny(tmp_path / "bert", "bert", "ForSequenceClassification")
    (theirs := CrossEncoder(str(tmp_path / "bert"))).save(str(tmp_path / "encoder"))
    pairs = [("a b", "c"), ("d", "e f g h")]
    answers = nearfit.fit(pairs[:1], ["x"], encoder=tmp_path / "encoder").predict(
        pairs, method="base"
    )
    for answer, scores in zip(answers, theirs.predict(pairs, apply_softmax=True), strict=True):
        assert [answer.scores[label] for label in "xyz"] == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"pooling": "median"}, "Choose from cls"), ({"prompt": "a " * 150}, "shorter --prompt")],
)
def test_bad_options_are_refused(transformer, options, message):
    with pytest.raises(nearfit.InputError, match=message):
        frozen(transformer, **options)
