"""The component, in real pipelines."""

import multiprocessing
import pickle
import shutil
import subprocess
import sys

import pytest
import spacy
from spacy.tokens import Doc
from spacy.training import Example

import nearfit
from tests import samples
from tests.encoders.parts import static


@pytest.fixture(scope="module")
def weather_path(encoder, tmp_path_factory):
    """A small model, since these tests copy it again and again."""
    folder = tmp_path_factory.mktemp("small")
    nearfit.fit(*samples.weather(), encoder=static(folder, encoder)).save(folder / "model")
    return folder / "model"


def pipeline(path, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("nearfit", config={"model": str(path), **config})
    return nlp


def test_a_saved_pipeline_holds_its_model_and_needs_no_import(weather_path, copy_of, tmp_path):
    nlp, text = pipeline(path := copy_of(weather_path)), "heavy rain is falling"
    assert nlp(text).cats == pytest.approx(nearfit.load(path).predict(text)[0].scores)
    nlp.to_disk(tmp_path / "nlp")
    shutil.rmtree(path)
    code = (
        "import sys; sys.modules['torch'] = None;"  # spaCy would spend seconds importing it.
        "import spacy; nlp = spacy.load(sys.argv[1]); nlp.to_disk(sys.argv[1]);"
        f"print(nlp({text!r}).cats['rain'])"
    )
    shown = subprocess.check_output([sys.executable, "-c", code, tmp_path / "nlp"], text=True)
    assert float(shown) > 0.9


def test_a_pipeline_as_bytes_holds_its_model(weather_path):
    nlp, text = pipeline(weather_path), "heavy rain is falling"
    assert pipeline("gone").from_bytes(nlp.to_bytes())(text).cats == nlp(text).cats


def test_a_correction_counts_from_the_next_doc(weather_path, copy_of):
    nlp = pipeline(copy_of(weather_path), evidence=1)
    nlp.get_pipe("nearfit").model_.add("snow is falling", "snow")
    blank, doc = nlp.pipe(["", "snow is falling"])
    assert not blank.cats and doc.cats["snow"] == 1
    copy = Doc(nlp.vocab).from_bytes(doc.to_bytes())
    assert copy.user_data["nearfit"]["evidence"][0]["label"] == "snow"


def test_entities_give_way_to_those_of_an_earlier_component(encoder, tmp_path):
    nearfit.fit(*samples.trips(), encoder=static(tmp_path, encoder)).save(tmp_path / "model")
    nlp = pipeline(tmp_path / "model")
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "HQ", "pattern": "Rome"}])
    nlp.to_disk(tmp_path / "nlp")
    docs = spacy.load(tmp_path / "nlp").pipe(["Peter flew to Oslo today", "Maria left Rome"])
    assert [[(e.text, e.label_) for e in doc.ents] for doc in docs] == [
        [("Peter", "PER"), ("Oslo", "LOC")],
        [("Maria", "PER"), ("Rome", "HQ")],
    ]
    truth = {"entities": [(0, 5, "PER"), (14, 18, "ORG")]}
    example = Example.from_dict(nlp.make_doc("Peter flew to Oslo today"), truth)
    assert nlp.evaluate([example], per_component=True)["nearfit"]["ents_f"] == pytest.approx(0.5)


def test_a_model_that_reads_no_text_is_refused(tmp_path):
    nearfit.fit(*samples.clusters()).save(tmp_path / "model")
    with pytest.raises(nearfit.InputError, match="vector input"):
        pipeline(tmp_path / "model")("a text")


@pytest.mark.parametrize("origin", ["folder", "bytes"])
def test_a_pipeline_that_is_in_use_is_pickled_with_its_corrections(weather_path, copy_of, origin):
    nlp = pipeline(copy_of(weather_path))
    nlp = pipeline("gone").from_bytes(nlp.to_bytes()) if origin == "bytes" else nlp
    nlp.get_pipe("nearfit").model_.add("snow is falling", "snow")
    assert pickle.loads(pickle.dumps(nlp))("snow is falling").cats["snow"] == 1


def test_spawned_processes_answer(weather_path, monkeypatch, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")  # It would take each of them seconds.
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("spacy.language.mp", multiprocessing.get_context("spawn"))
    nlp, texts = pipeline(weather_path), ["heavy rain is falling", "such bright hot sunshine"]
    expected = [pytest.approx(nlp(text).cats, abs=1e-4) for text in texts]
    assert [doc.cats for doc in nlp.pipe(texts, n_process=2, batch_size=1)] == expected


def test_evaluate_scores_its_classes(weather_path):
    nlp = pipeline(weather_path)
    truth = {
        "heavy rain is falling": "rain",
        "bright hot sunshine": "sun",
        "wet storm": "sun",
        "": "sun",
    }
    examples = [Example.from_dict(nlp.make_doc(t), {"cats": {c: 1.0}}) for t, c in truth.items()]
    scores = nlp.evaluate(examples)
    assert scores["cats_micro_p"] == pytest.approx(2 / 3)
    assert scores["cats_f_per_type"]["sun"]["r"] == pytest.approx(1 / 2)
