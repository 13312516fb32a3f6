"""The files of an encoder, in a folder or on the Hugging Face hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nearfit.core.errors import InputError, NearfitError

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
        return self._download(name)

    def _download(self, name: str) -> Path:
        """A file is absent only if the hub says so, or the cache remembers that it did."""
        import huggingface_hub as hub

        try:
            return Path(hub.hf_hub_download(self.name, name))
        except hub.errors.RemoteEntryNotFoundError as error:
            raise FileNotFoundError(error) from error
        except hub.errors.LocalEntryNotFoundError as error:
            # A mirror's 404 lacks the hub's own headers, and so comes here too.
            cause = error.__cause__ or error
            status = isinstance(cause, hub.errors.HfHubHTTPError) and cause.response.status_code
            if status == 404 or hub.try_to_load_from_cache(self.name, name) is hub._CACHED_NO_EXIST:
                raise FileNotFoundError(f"It has no {name}.") from error
            cached = hub.try_to_load_from_cache(self.name, "config.json")
            folder = f", as {Path(cached).parent} may" if isinstance(cached, str) else ""
            reason = str(cause).strip().partition("\n")[0].rstrip(".")
            raise self.refuse(
                f"may have a {name}, which cannot be fetched from the Hugging Face hub: {reason}. "
                f"Try again later, or give --encoder a folder that holds all its files{folder}."
            ) from error

    def optional(self, name: str) -> Path | None:
        with suppress(FileNotFoundError):
            return self.file(name)
        return None

    def config(self) -> dict[str, Any]:
        return json.loads(self.file("config.json").read_bytes())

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
