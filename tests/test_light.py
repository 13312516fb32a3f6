"""What `nearfit-light` does, in a process that can import none of what that install lacks."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import nearfit
from tests import samples
from tests.encoders.parts import static, tiny

ROOT = Path(__file__).parent.parent
START = """
import json, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "scipy", "usearch", "sklearn"]))
import nearfit
texts, labels = json.loads(sys.argv[1])
"""
ASKED = ["rain is pouring on the hills again", "the sun is shining in town today"]


@pytest.fixture
def light(tmp_path):
    def run(code):
        words = [sys.executable, "-c", START + code, json.dumps(samples.weather())]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.mark.parametrize("kind", ["safetensors", "onnx", "static"])
def test_it_fits_and_answers_as_the_full_install_does(light, kind, encoder, tmp_path):
    source = reference = encoder
    if kind == "onnx":
        source, reference = tmp_path / "exported", samples.MINILM
        (source / "onnx").mkdir(parents=True)
        for name in ("config.json", "tokenizer.json", "onnx/model.onnx"):
            (source / name).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
    if kind == "static":
        source = reference = static(tmp_path / "static", encoder)
    printed = light(f"""
nearfit.fit(texts, labels, encoder={str(source)!r}, frozen={kind == "safetensors"}).save("model")
print([answer.score for answer in nearfit.load("model").predict({ASKED})])
""").stdout
    full = nearfit.fit(*samples.weather(), encoder=reference, frozen=True)
    for model in (full, nearfit.load(tmp_path / "model")):
        scores = [answer.score for answer in model.predict(ASKED)]
        np.testing.assert_allclose(json.loads(printed), scores, atol=1e-4)


def test_it_uses_a_fine_tuned_model_and_says_what_needs_torch(light, encoder, tmp_path):
    nearfit.fit(*samples.weather(), encoder=encoder, epochs=1).save(tmp_path / "model")
    tiny(tmp_path / "other", "electra")
    lines = light(f"""
from pathlib import Path
from nearfit.cli import main
from nearfit.server.running import open_service
model = nearfit.load("model")
(number,) = model.add(["the sun is shining on the hills too"], ["rain"])
print(model.check()[0].example.id == number, model.predict({ASKED})[0].label)
model.remove(number)
model.tune(([text + " still" for text in texts], labels))
open_service(Path("model")).close()
for work in (
    model.refit,
    lambda: model.predict("wet", method="top"),
    lambda: model.predict("wet", method="paper"),
    lambda: nearfit.fit(texts, labels, encoder="other", frozen=True),
):
    try:
        work()
    except nearfit.NearfitError as error:
        print(error)
print(main(["refit", "model", "--frozen"]), model.info()["examples"])
""").stdout.splitlines()
    assert (lines[0], lines[-1]) == ("True rain", "0 60")
    assert [("needs torch" in line, "pip install" in line) for line in lines[1:5]] == [(1, 1)] * 4


def test_it_answers_from_format_1_as_that_did(light, tmp_path):
    with tarfile.open(ROOT / "tests/store/format-1-kinds.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    printed = light(f"""
from pathlib import Path
sys.path.append({str(ROOT)!r})
from tests.store import kinds
for path in sorted(Path().iterdir()):
    try:
        answers = kinds.answers(nearfit.load(path), path.name, "base")
    except nearfit.NearfitError as error:
        answers = str(error)
    print(json.dumps([path.name, answers]))
""").stdout
    answered = dict(map(json.loads, printed.splitlines()))
    refused = {name for name, answers in answered.items() if "needs torch" in answers}
    assert refused == {name for name in answered if "image" in name or "bilstm" in name}
    for name in answered.keys() - refused:
        recorded = json.loads((tmp_path / name / "answers.json").read_bytes())["base"]
        scores = ([a.get("value", a["score"]) for a in side] for side in (answered[name], recorded))
        np.testing.assert_allclose(*scores, atol=1e-4, err_msg=name)


def test_without_usearch_a_large_memory_is_scanned(light):
    done = light("""
import numpy as np
from nearfit.model.memory import memory
memory.INDEX_FROM = 25
model = nearfit.fit(np.eye(4).repeat(20, 0) + np.arange(80)[:, None] / 999, np.arange(80) // 20)
print(model.predict(np.eye(4)[2:3])[0].label)
""")
    assert (done.stdout, done.stderr.count("needs the package usearch")) == ("2\n", 1)


def test_it_renews_the_global_fit(light):
    done = light(f"""
sys.path.append({str(ROOT)!r})
from tests.samples import products
model = nearfit.fit(*products(40, 0))
model.add(*products(1500, 1))
print(model.info()["settings"]["global"] > 0)
""")
    assert done.stdout == "True\n"
