"""What a process shares between models, with its children, and with a GPU."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from nearfit.core import devices

ASKED = ["heavy rain is falling outside", "such bright hot sunshine"]


def python(code, *arguments, **environment):
    words = [sys.executable, "-c", f"import json, sys, nearfit\n{code}", *arguments]
    return json.loads(subprocess.check_output(words, env=os.environ | environment, timeout=120))


def test_forked_children_answer(weather_path):
    code = f"""
import multiprocessing
model = nearfit.load(sys.argv[1])
def ask(text):
    return [model.predict([text] * 40)[0].label, model.predict(text, method="top")[0].label]
before = ask("wet")
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(json.dumps([before, *pool.map(ask, {ASKED})]))
"""
    found = python(code, weather_path, OMP_NUM_THREADS="2")
    assert found == [["rain"] * 2, ["rain"] * 2, ["sun"] * 2]


def test_models_on_one_frozen_encoder_share_it(weather_path, copy_of):
    code = """
from benchmarks.memory import peak
models, peaks = [], []
for path in sys.argv[1:]:
    models.append(nearfit.load(path))
    models[-1].predict("wet")
    peaks.append(peak())
print(peaks)
"""
    first, *_, last = python(code, *(copy_of(weather_path, name) for name in "abcdef"))
    weights = next(weather_path.rglob("encoder.safetensors")).stat().st_size / 1e9
    assert last - first < weights / 2


def test_the_code_for_a_gpu_gives_the_same_answers(weather, weather_path, copy_of):
    code = f"""
import onnxruntime
from nearfit.core import devices
devices._gpu, onnxruntime.InferenceSession = lambda: "cpu", None
model = nearfit.load(sys.argv[1])
model.remove(model.add(["a storm", "bright rain"], ["rain"] * 2)[1])
print([[a.score for a in model.predict({ASKED}, method=m)] for m in ("single", "vote", "base")])
"""
    weather.add(["a storm"], ["rain"])
    ours = [[a.score for a in weather.predict(ASKED, method=m)] for m in ("single", "vote", "base")]
    np.testing.assert_allclose(python(code, copy_of(weather_path, "other")), ours, atol=1e-4)


@pytest.mark.parametrize("gigabytes", [2, 8, 80])
def test_a_step_fits_the_card(gigabytes):
    """BERT-base takes about 24 GB to train on 32,768 tokens."""
    tokens = devices.tokens_that_fit(gigabytes * 10**9, depth=12, width=768)
    assert 512 <= tokens <= 32_768 * min(1, gigabytes / 24)
