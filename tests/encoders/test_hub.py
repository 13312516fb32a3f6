"""An encoder by name, from a hub on loopback that may be failing."""

import shutil
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import nearfit
from tests.encoders.parts import TEXTS, assert_vectors, frozen, means, tiny

NAME = "someone/encoder"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        name = self.path.partition("/resolve/main/")[2]
        file = self.server.folder / name
        status, error = (200, "") if file.is_file() else (404, self.server.not_found)
        if refusal := {"gated": "GatedRepo", "misspelt": "RepoNotFound"}.get(
            self.path.split("/")[2]
        ):
            status, error = 401, refusal
        if name == self.server.failing:
            status, error = 503, ""
        content = file.read_bytes() if status == 200 else b""
        self.send_response(status)
        headers = {
            "X-Repo-Commit": "a" * 40,
            "ETag": sha1(content).hexdigest(),
            "Content-Length": len(content),
        }
        for header, value in (headers | ({"X-Error-Code": error} if error else {})).items():
            self.send_header(header, str(value))
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The folder of a model with CLS pooling and a prompt, and its right vectors."""
    tiny(bert := tmp_path_factory.mktemp("bert"))
    parts = [modules.Transformer(str(bert)), modules.Pooling(16, "cls")]
    theirs = SentenceTransformer(modules=parts, prompts={"q": "h g "}, default_prompt_name="q")
    theirs.save(str(folder := tmp_path_factory.mktemp("published")), create_model_card=False)
    return folder, theirs.encode(TEXTS)


@pytest.fixture
def hub(published, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder = shutil.copytree(published[0], tmp_path / "encoder")
        server.vectors = published[1]
        server.asked, server.failing, server.not_found = [], None, "EntryNotFound"
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        # transformers keeps its first client. Later tests would retry this address for a minute.
        monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(_http, "time", type("Clock", (), {"sleep": lambda _: None}))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "name",
    [
        "modules.json",
        "config_sentence_transformers.json",
        "1_Pooling/config.json",
        "sentence_bert_config.json",
        "model.safetensors",
        "tokenizer.json",
    ],
)
def test_a_file_that_the_hub_fails_to_give_is_not_taken_for_absent(hub, name):
    hub.failing = name
    with pytest.raises(nearfit.InputError, match=f"may have a {name}, .*503.*Try again"):
        frozen(NAME)


def test_offline_a_cached_encoder_is_read_only_if_the_cache_is_whole(hub, tmp_path, monkeypatch):
    assert_vectors(frozen(NAME), hub.vectors)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_vectors(frozen(NAME), hub.vectors)
    next(tmp_path.glob("cache/*/snapshots/*/modules.json")).unlink()
    with pytest.raises(nearfit.InputError, match=r"may have a modules\.json, .*[Oo]ffline"):
        frozen(NAME)


@pytest.mark.parametrize("code", ["EntryNotFound", ""], ids=["hub", "mirror"])
def test_a_file_that_is_not_found_is_absent(hub, tmp_path, code):
    hub.folder, hub.not_found = tmp_path / "plain", code
    theirs = tiny(hub.folder)
    assert_vectors(frozen(NAME), means(*theirs))


def test_offline_the_cache_remembers_which_files_are_absent(hub, tmp_path, monkeypatch):
    theirs, hub.folder = tiny(tmp_path / "plain"), tmp_path / "plain"
    frozen(NAME)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_vectors(frozen(NAME), means(*theirs))


def test_no_service_is_asked_to_convert_a_pickle(hub):
    shutil.move(hub.folder / "model.safetensors", hub.folder / "pytorch_model.bin")
    with pytest.raises(nearfit.InputError, match=r"has no model\.safetensors"):
        frozen(NAME)
    assert [p for p in hub.asked if NAME in p and ("/resolve/" not in p or ".bin" in p)] == []


@pytest.mark.parametrize(("name", "cause"), [("gated", "gated repo"), ("misspelt", "Not Found")])
def test_the_hubs_own_advice_is_kept(hub, name, cause):
    with pytest.raises(nearfit.InputError, match=f"{cause}.*hf auth login"):
        frozen(f"someone/{name}")
