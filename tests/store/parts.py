"""What the tests of storage share, and what they run in other processes."""

import gc
import importlib
import os
import resource
import signal
from pathlib import Path

import nearfit
from nearfit.store.folder import Folder
from tests import samples

QUERIES = ["a wet drizzle is pouring", "bright warm skies"]


def write_tiny_encoder(folder):
    """Save a small random BERT that knows the sample's words, and spells all others."""
    import torch
    import transformers

    letters = [*"abcdefghijklmnopqrstuvwxyz0123456789"]
    words = sorted({word for text in samples.weather()[0] for word in text.split()} | set(letters))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *(f"##{x}" for x in letters)]
    transformers.BertTokenizer({t: n for n, t in enumerate(tokens)}).save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=64,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.BertModel(config).save_pretrained(folder)
    return str(folder)


def one(path, pattern):
    (found,) = Path(path).glob(pattern)
    return found


def contents(path):
    return {e["id"]: (e["text"], e["label"]) for e in nearfit.load(path).examples()}


def answers(model):
    """Give each query's label, its neighbours and its scores."""
    found = (model if isinstance(model, nearfit.Model) else nearfit.load(model)).predict(QUERIES)
    return [(a.label, [item.id for item in a.evidence], a.scores) for a in found]


def call(path, method, *arguments, **keywords):
    return getattr(nearfit.load(path), method)(*arguments, **keywords)


def add_and_remove(path, name, rounds):
    """Add pairs of texts and remove one of each. Gives those that should be left."""
    model, kept = nearfit.load(path), {}
    for number in range(rounds):
        texts = [f"{name} keeps {number}", f"{name} drops {number}"]
        stays, goes = model.add(texts, [name, name])
        model.remove(goes)
        assert goes not in [e.id for e in model.predict(texts[1:])[0].evidence]
        kept[stays] = (texts[0], name)
    return kept


def save_in_turn(sources, target, rounds):
    models = [nearfit.load(source) for source in sources]
    for number in range(rounds):
        models[number % len(models)].save(target)


def call_with_room(room, path, method, *arguments):
    """Call with no file allowed to grow past `room` bytes. Gives the refusal, if there is one."""
    importlib.import_module(
        "nearfit.training.paper.steps"
    )  # Importing torch writes a temporary file.
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        call(path, method, *arguments)
    except nearfit.StoreError as error:
        return str(error)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    return None


def fork_and_exit(path):
    """Give a temporary model's example count after a forked child has let go of the model."""
    folder = Folder.scratch(Folder(path).store().schema)
    answers(model := nearfit.load(path))
    if not (child := os.fork()):
        signal.alarm(20)
        del folder, model
        gc.collect()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, "The child hung."
    Folder.scratch(Folder(path).store().schema)  # This clears away what is abandoned.
    return folder.store().count()
