"""A sentence-transformers model gives the vectors that sentence-transformers gives."""

import json

import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import nearfit
from nearfit.cli import main
from tests import samples
from tests.encoders.parts import TEXTS, assert_vectors, frozen, tiny

MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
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


def test_the_default_encoder():
    texts = samples.weather()[0][::7]
    assert_vectors(frozen(None, texts), SentenceTransformer(samples.MINILM).encode(texts), texts)


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("mode", [*MODES, ("cls", "mean_sqrt_len_tokens")], ids=str)
def test_its_pooling_and_prompt(saved, tmp_path, mode, include_prompt):
    theirs = saved(modules.Pooling(16, mode, include_prompt), **PROMPT)
    assert_vectors(reloaded(tmp_path), theirs.encode(TEXTS))


def test_pooling_in_the_older_form(saved, tmp_path):
    theirs = saved(modules.Pooling(16, "cls"))
    older = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (tmp_path / "encoder/1_Pooling/config.json").write_text(json.dumps(older))
    assert_vectors(reloaded(tmp_path), theirs.encode(TEXTS))


def test_the_layers_after_pooling(saved, tmp_path):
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


@pytest.mark.parametrize(
    ("options", "message"),
    [({"pooling": "median"}, "Choose from cls"), ({"prompt": "a " * 150}, "shorter --prompt")],
)
def test_bad_options_are_refused(transformer, options, message):
    with pytest.raises(nearfit.InputError, match=message):
        frozen(transformer, **options)
