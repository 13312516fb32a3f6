"""A tiny model of every kind, and what it answers.

`python -m tests.store.kinds FILE.tar.xz KIND...`, with a release installed, records those kinds.
"""

import json
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import nearfit
from tests import samples

LONG = " ".join(samples.weather()[0][::2])  # several windows
TEXTS = ["a wet drizzle falls on the town", "The Sun is BRIGHT", "flakes cover the town", LONG]
TRIPS = ["Peter flew to Oslo today", "so Maria left Rome, Anna too", " ".join(samples.trips()[0])]
PAIRS = [("the forecast", TEXTS[0]), ("sun again", "the sun is hot"), (LONG, TEXTS[1])]
FIELDS = {"body": "text", "plan": "category", "days": "number"}
TAXONOMY = [
    {"label": "weather", "name": "the weather"},
    {"label": "rain", "name": "rain", "parent": "weather", "synonyms": "drizzle|storm"},
    {"label": "sun", "name": "sun", "parent": "weather", "description": "a bright day"},
    {"label": "snow", "name": "snow", "parent": "weather"},
]


def _records(texts):
    plans = ["free", "paid", "paid"]
    return [{"body": text, "plan": plans[n % 3], "days": n % 5} for n, text in enumerate(texts)]


def queries(name):
    if name.startswith("vector"):
        return samples.clusters(3, seed=1)[0]
    if name.startswith("record"):
        return _records(TEXTS)
    if name == "image":
        return [samples.shape("disc", 90), samples.shape("square", 91)]
    return PAIRS if "pair" in name else TRIPS if "entities" in name else TEXTS


def answers(model, name, method):
    k = 8 if method in ("paper", "full") else None
    given = (a.to_dict() for a in model.predict(queries(name), method=method, k=k, evidence=3))
    return [{key: a[key] for key in a if key not in ("model", "change")} for a in given]


def _encoder(folder, family, kind="", **more):
    import torch
    import transformers

    letters = [*"abcdefghijklmnopqrstuvwxyz"]
    texts = [*samples.weather()[0], *samples.trips()[0]]
    words = sorted({word for text in texts for word in text.lower().split()} | set(letters))
    tokens = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *words, *(f"##{x}" for x in letters)]
    tokenizer = transformers.BertTokenizer({token: n for n, token in enumerate(tokens)})
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        max_position_embeddings=48,
        pad_token_id=1,
        **{"hidden_dim" if family == "distilbert" else "intermediate_size": 24},
        **more,
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"AutoModel{kind}").from_config(config).requires_grad_(False)
    for name, weights in model.named_parameters():  # large, so that every part shows
        weights.normal_(float("norm.weight" in name.lower()), 0.5 if "word" in name else 0.15)
    path = folder / f"{family}{kind}{len(more)}"
    model.save_pretrained(path)
    tokenizer.save_pretrained(path)
    return str(path.relative_to(Path.cwd()))


def _vision(folder):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ViTConfig(intermediate_size=24, image_size=32, patch_size=8, **sizes)
    transformers.ViTModel(config).save_pretrained(folder / "vit")
    colours = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "vit" / "preprocessor_config.json").write_text(json.dumps(colours))
    return "vit"


def _fitted(folder, names):
    """Yield each kind's name and model. A third of its examples come after the fit."""
    texts, labels = samples.weather()
    sets = [[x, "coast"] if "sea" in t else [x] for t, x in zip(texts, labels, strict=True)]
    scores = [len(t) / 10 + (x == "sun") for t, x in zip(texts, labels, strict=True)]
    pairs = list(zip(texts[7:] + texts[:7], texts, strict=True))
    outputs = [{"sky": x, "size": y} for x, y in zip(labels, scores, strict=True)]
    several = {"frozen": True, "fields": FIELDS, "targets": {"sky": "class", "size": "score"}}
    vectors, groups = samples.clusters()
    shapes = ["disc", "square"] * 6
    bert, weather = {"encoder": _encoder(folder, "bert")}, {"id2label": {0: "sun", 1: "rain"}}
    tags = {"id2label": dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))}

    def own(family, kind="", **more):
        return {"encoder": _encoder(folder, family, kind and f"For{kind}Classification", **more)}

    cases = {
        "class": (texts, labels, bert),
        "class-frozen": (texts, labels, bert | {"frozen": True}),
        "class-mpnet": (texts, labels, own("mpnet")),
        "class-distilbert": (texts, labels, own("distilbert")),
        "class-kept-roberta": (texts, labels, own("roberta", "Sequence", **weather)),
        "class-kept-distilbert": (texts, labels, own("distilbert", "Sequence", **weather)),
        "class-pool": (texts[:6], labels[:6], bert | {"frozen": True, "pool": texts[6:]}),
        "class-taxonomy": (texts, labels, bert | {"frozen": True, "taxonomy": TAXONOMY}),
        "record": (_records(texts), labels, bert | {"fields": FIELDS}),
        "record-outputs": (_records(texts), outputs, bert | several),
        "multilabel": (texts, sets, bert),
        "score": (texts, scores, bert | {"task": "score"}),
        "entities": (*samples.trips(), bert),
        "entities-kept": (*samples.trips(), own("bert", "Token", **tags)),
        "entities-bilstm-crf": (*samples.trips(), bert | {"head": "bilstm-crf"}),
        "pair": (pairs, labels, bert),
        "pair-score": (pairs, scores, bert | {"task": "score", "frozen": True}),
        "pair-kept": (pairs, labels, own("bert", "Sequence", **weather)),
        "vector": (vectors, [*"abc"] * 20, {}),
        "vector-multilabel": (vectors, [[], ["x"], ["x", "y"]] * 20, {"task": "multilabel"}),
        "vector-score": (vectors, groups.tolist(), {"task": "score"}),
        "image": (
            list(map(samples.shape, shapes, range(12))),
            shapes,
            {"encoder": _vision(folder)},
        ),
    }
    for name in names:
        if name == "names":
            yield name, nearfit.fit(names=["rain", "sun"], **bert)
            continue
        inputs, targets, options = cases[name]
        first, later = ([n for n in range(len(inputs)) if (n % 6 > 3) == late] for late in (0, 1))
        model = nearfit.fit([inputs[n] for n in first], [targets[n] for n in first], **options)
        model.add([inputs[n] for n in later], [targets[n] for n in later])
        if name == "class-frozen":  # So many bring a renewal.
            model.add([f"{text} too" for text in texts], labels)
        if name in ("class", "class-frozen", "multilabel"):
            model.add(["flakes cover the road"], ["snow" if "class" in name else ["snow"]])
            model.add_label("fog", "thick mist")
        yield name, model


def record(archive, names):
    with (
        tarfile.open(archive, "w:xz") as tar,
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
    ):
        for name, model in _fitted(Path.cwd(), names):
            model.save(name)
            found = {method: answers(model, name, method) for method in ("single", "base")}
            Path(name, "answers.json").write_text(json.dumps(found))
            tar.add(name)


if __name__ == "__main__":
    record(sys.argv[1], sys.argv[2:])
