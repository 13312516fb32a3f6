"""The files of an encoder, in a folder or on the Hugging Face hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nearfit.errors import InputError, NearfitError

SAFETENSORS = "model.safetensors"


class Source:
    def __init__(self, name: str, subfolder: str = "") -> None:
        self.name, self.subfolder = name, subfolder

    def file(self, name: str) -> Path:
        name = Path(self.subfolder, name).as_posix()
        if ".." in name.split("/") or name.startswith("/"):
            raise ValueError(f"It names the file {name}, which is outside its folder.")
        if Path(self.name).is_dir():
            if not Path(self.name, name).is_file():
                raise FileNotFoundError(f"It has no {name}.")
            return Path(self.name, name)
        import huggingface_hub

        try:
            return Path(huggingface_hub.hf_hub_download(self.name, name))
        except huggingface_hub.errors.EntryNotFoundError as error:
            raise FileNotFoundError(error) from error

    def optional(self, name: str) -> Path | None:
        with suppress(FileNotFoundError):
            return self.file(name)
        return None

    def settings(self, name: str) -> Any:
        file = self.optional(name)
        return json.loads(file.read_bytes()) if file else {}

    def safetensors(self) -> list[Path]:
        """Fetch the weights, if there are any in this form.

        `transformers` is then given their folder. Given the name of a model that has none, it
        would ask an outside service to convert the model.
        """
        if file := self.optional(SAFETENSORS):
            return [file]
        shards = self.settings(f"{SAFETENSORS}.index.json").get("weight_map", {})
        return [self.file(name) for name in sorted(set(shards.values()))]

    def refuse(self, cause: str) -> InputError:
        return InputError(f"The encoder {self.name!r} {cause}")

    def no_weights(self) -> InputError:
        return self.refuse(
            f"has no {SAFETENSORS}, and nearfit reads no pickled weights. If you trust it, load it "
            "with transformers, save it with save_pretrained, and give --encoder that folder."
        )


@contextmanager
def loading(name: str) -> Iterator[Source]:
    """Turn the many kinds of failure, from the hub, JSON and safetensors, into one message."""
    try:
        yield Source(name)
    except NearfitError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        advice = "Check the spelling; for a private or gated model, log in with `hf auth login`. "
        raise InputError(
            f"The encoder {name!r} cannot be loaded: {cause[:1000]} "
            f"{'' if Path(name).is_dir() else advice}Give --encoder a model's name on the "
            "Hugging Face hub, or a folder with its config, tokenizer and safetensors weights."
        ) from error
