"""Static embeddings, and the user's own function."""

import numpy as np
import pytest
from model2vec import StaticModel
from safetensors.numpy import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from sklearn.feature_extraction.text import HashingVectorizer
from tokenizers import Tokenizer

import nearfit
from nearfit.cli import main
from tests import samples
from tests.encoders.parts import assert_vectors, frozen

TEXTS = [*samples.weather()[0][::9], "snow \N{SNOWMAN WITHOUT SNOW} falls"]
ASKED = ["rain is pouring on the hills again", "the sun is shining in town today"]


@pytest.fixture(scope="module")
def parts(encoder):
    table = load_file(f"{encoder}/model.safetensors")["embeddings.word_embeddings.weight"]
    return table[:, :64].copy(), Tokenizer.from_file(f"{encoder}/tokenizer.json")


@pytest.mark.parametrize("kind", ["plain", "half", "weighted and shared"])
def test_a_model2vec_model_gives_the_vectors_that_model2vec_gives(parts, tmp_path, kind):
    (table, tokenizer), random, more = parts, np.random.default_rng(0), {}
    if kind == "weighted and shared":
        more = {
            "weights": random.random(len(table)),
            "token_mapping": random.integers(99, size=len(table)),
        }
        table = table[1000:1099]
    table = table.astype(np.float16) if kind == "half" else table
    StaticModel(table, tokenizer, **more).save_pretrained(tmp_path / "encoder")
    expected = StaticModel(table.astype(np.float32), tokenizer, **more).encode(TEXTS)
    frozen(tmp_path / "encoder", TEXTS).save(tmp_path / "model")
    assert_vectors(nearfit.load(tmp_path / "model"), expected, TEXTS)


def test_a_static_sentence_transformer_does_every_task(parts, tmp_path):
    theirs = SentenceTransformer(modules=[StaticEmbedding(parts[1], parts[0])], device="cpu")
    theirs.save(str(tmp_path), create_model_card=False)
    assert_vectors(frozen(tmp_path, TEXTS), theirs.encode(TEXTS), TEXTS)

    model = nearfit.fit(*samples.weather(), encoder=tmp_path)
    for method in ("single", "fast", "top"):
        assert [answer.label for answer in model.predict(ASKED, method=method)] == ["rain", "sun"]
    assert model.predict("\u200b")[0].score < 0.9
    with pytest.raises(nearfit.InputError, match="train a transformer"):
        model.predict(ASKED, method="paper")
    (answer,) = nearfit.fit(*samples.trips(), encoder=tmp_path).predict("Emma flew to Rome now")
    assert [(e.text, e.label) for e in answer.entities] == [("Emma", "PER"), ("Rome", "LOC")]


class Service:
    def __init__(self, width=256, **options):
        self.asked, self.hashing = [], HashingVectorizer(n_features=width, **options)

    def __call__(self, texts):
        self.asked += texts
        return self.hashing.transform(texts).toarray().tolist()


@pytest.fixture
def path(tmp_path):
    nearfit.fit(*samples.weather(), encoder=Service()).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_function_is_asked_only_about_new_texts(path):
    model = nearfit.load(path, encoder=(embed := Service()))
    embed.asked.clear()
    model.add(["hail and sleet"], ["ice"])
    answers = model.predict([*ASKED, "sleet and hail today"])
    assert [answer.label for answer in answers] == ["rain", "sun", "ice"]
    assert sorted(embed.asked) == sorted(["hail and sleet", "ice", *ASKED, "sleet and hail today"])
    model.refit()
    model.tune(([f"{text} still" for text in samples.weather()[0]], samples.weather()[1]))
    assert nearfit.load(path, encoder=embed).predict(ASKED, method="base")[1].label == "sun"


def test_a_function_serves_pairs_and_names():
    texts, labels = samples.weather()
    pairs = nearfit.fit([("so", t) for t in texts], labels, encoder=Service())
    assert [a.label for a in pairs.predict([("so", text) for text in ASKED])] == ["rain", "sun"]
    named = nearfit.fit(names=["rain", "sun"], encoder=(embed := Service()), prompt="query: ")
    assert [answer.label for answer in named.predict(ASKED)] == ["rain", "sun"]
    assert all(text.startswith("query: ") for text in embed.asked)


def test_without_its_function_a_model_is_refused_with_the_remedy(path, encoder, capsys):
    with pytest.raises(nearfit.InputError, match=r"nearfit.load\(path, encoder=embed\)"):
        nearfit.load(path)
    assert main(["predict", str(path), "--input", "rain"]) == 2
    assert "nearfit refit MODEL --encoder NAME" in capsys.readouterr().err
    assert main(["refit", str(path), "--encoder", encoder, "--frozen"]) == 0
    assert nearfit.load(path).predict(ASKED)[0].label == "rain"
    with pytest.raises(nearfit.InputError, match="holds its own encoder"):
        nearfit.load(path, encoder=Service())


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Service(analyzer="char"), "other vectors"),
        (Service(64), "256 numbers for each"),
        (lambda texts: None, "no table of numbers"),
        (lambda texts: np.full((len(texts), 256), np.nan), "NaN"),
        (lambda texts: np.ones((len(texts) + 1, 256)), r"shape \(2, 256\) for 1 texts"),
    ],
)
def test_another_function_is_refused(path, other, message):
    with pytest.raises(nearfit.InputError, match=message):
        nearfit.load(path, encoder=other)


def test_a_service_that_fails_stores_nothing(path):
    model = nearfit.load(path, encoder=(embed := Service()))
    embed.hashing = None
    with pytest.raises(AttributeError):
        model.add(["hail"], ["ice"])
    assert model.info()["examples"] == 60


def test_a_function_cannot_tag_words():
    with pytest.raises(nearfit.InputError, match="one vector for each text"):
        nearfit.fit(*samples.trips(), encoder=Service())
