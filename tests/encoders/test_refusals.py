"""A checkpoint that would be misread is refused, with the cause."""

import json
import os
import shutil
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import nearfit
from tests import samples
from tests.encoders.parts import frozen, tiny


def rewrite(folder, change):
    file = folder / "model.safetensors"
    save_file(change({k: v.clone() for k, v in load_file(file).items()}), file, {"format": "pt"})


@pytest.mark.parametrize("family", ["bert", "roberta", "t5", "modernbert"])
def test_no_tokenizer_files(tmp_path, family):
    tiny(tmp_path, family)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(nearfit.InputError, match="tokenizer"):
        frozen(tmp_path)


def test_another_models_tokenizer(tmp_path, encoder):
    tiny(tmp_path)
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(tmp_path)
    with pytest.raises(nearfit.InputError, match="vectors for 12 tokens"):
        frozen(tmp_path)


def test_a_tokenizer_with_no_fast_version(tmp_path):
    tiny(tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertweetTokenizer"}')
    (tmp_path / "vocab.txt").write_text("a 1\nb 1\n")
    (tmp_path / "bpe.codes").write_text("a b 1\n")
    with pytest.raises(nearfit.InputError, match="no fast version"):
        frozen(tmp_path)


def test_weights_under_other_keys(tmp_path):
    tiny(tmp_path)
    rewrite(tmp_path, lambda weights: {f"_orig_mod.{k}": v for k, v in weights.items()})
    with pytest.raises(nearfit.InputError, match=r"lacks \d+ of .* embeddings.* _orig_mod"):
        frozen(tmp_path)


def test_a_classifier_with_no_classifier_weights(tmp_path):
    tiny(tmp_path, "bert", "ForSequenceClassification")
    rewrite(tmp_path, lambda weights: {k: v for k, v in weights.items() if "classifier" not in k})
    with pytest.raises(nearfit.InputError, match=r"classifier\.bias, classifier\.weight"):
        frozen(tmp_path)


@pytest.fixture
def vision(tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    transformers.ResNetModel(config).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": 0.5}')
    return lambda: frozen(tmp_path, [samples.shape("disc", 0), samples.shape("square", 1)])


def test_an_image_model_with_weights_under_other_keys(vision, tmp_path):
    rewrite(tmp_path, lambda weights: {f"_orig_mod.{k}": v for k, v in weights.items()})
    with pytest.raises(nearfit.InputError, match=r"lacks \d+ of its weights"):
        vision()


def test_images_leave_torchs_precision_as_the_user_set_it(vision):
    for value in ("ieee", "tf32"):  # The last is the default.
        torch.backends.cudnn.conv.fp32_precision = value
        assert vision().predict([samples.shape("disc", 0)])[0].label == "x"
        assert torch.backends.cudnn.conv.fp32_precision == value


@pytest.fixture
def hub(tmp_path):
    """Fit by name from a hub on loopback, which has one model, in a pickle, and one gated."""
    tiny(folder := tmp_path / "encoder")
    shutil.move(folder / "model.safetensors", folder / "pytorch_model.bin")
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            file = folder / self.path.partition("/resolve/main/")[2]
            missing = {"gated": "GatedRepo", "misspelt": "RepoNotFound"}.get(
                self.path.split("/")[2]
            )
            error = missing or (not file.is_file() and "EntryNotFound")
            content = b"" if error else file.read_bytes()
            self.send_response(401 if missing else 404 if error else 200)
            headers = {
                "X-Repo-Commit": "a" * 40,
                "ETag": sha1(content).hexdigest(),
                "Content-Length": len(content),
            }
            for name, value in (headers | ({"X-Error-Code": error} if error else {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    def fit(name):
        address = f"http://127.0.0.1:{server.server_port}"
        env = os.environ | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "home")}
        words = ["fit", "--name", "a", "-o", tmp_path / "model", "--encoder", f"someone/{name}"]
        done = subprocess.run(
            [sys.executable, "-m", "nearfit", *words], env=env, capture_output=True
        )
        assert done.returncode == 2
        return done.stderr.decode(), asked

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield fit
        server.shutdown()


def test_no_service_is_asked_to_convert_a_pickle(hub):
    message, asked = hub("pickled")
    assert "has no model.safetensors" in message
    assert [p for p in asked if "someone" in p and ("/resolve/" not in p or ".bin" in p)] == []


@pytest.mark.parametrize(("name", "cause"), [("gated", "gated repo"), ("misspelt", "Not Found")])
def test_the_hubs_own_advice_is_kept(hub, name, cause):
    message, _ = hub(name)
    assert cause in message
    assert "hf auth login" in message


def test_a_module_cannot_name_a_file_outside_its_folder(tmp_path):
    tiny(tmp_path / "other")
    (tmp_path / "own").mkdir()
    modules = [{"type": "sentence_transformers.models.Transformer", "path": "../other"}]
    (tmp_path / "own/modules.json").write_text(json.dumps(modules))
    with pytest.raises(nearfit.InputError, match="outside its folder"):
        frozen(tmp_path / "own")
