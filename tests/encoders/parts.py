"""Tiny encoders, and a way to see a model's vectors from outside."""

import numpy as np
import torch
import transformers
from model2vec import StaticModel
from safetensors.numpy import load_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import nearfit

WORDS = ["<s>", "<pad>", "</s>", "<unk>", *"abcdefgh"]
# The last is long enough to reach the farthest bucket of relative positions.
TEXTS = ["a", "b c d e", "h g z a a b c", "e e d c b a h", " ".join("abcdefg" * 25)]
TRAINED = [f"{a} {b} {c}" for a in "ab" for b in "cdef" for c in "gh"]
SIZES = {
    "distilbert": {"hidden_dim": 24},
    "t5": {"d_ff": 24, "d_kv": 8},
    "gpt2": {},
    "bart": {"encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "decoder_layers": 1},
    "albert": {"intermediate_size": 24, "embedding_size": 8},
}


def tiny(folder, family="bert", kind="", **settings):
    """Save a model with large random weights, so that every part of it shows in its output."""
    paired = "<s> $A </s> $B:1 </s>:1" if family == "bert" else "<s> $A </s> </s> $B </s>"
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", paired, [("<s>", 0), ("</s>", 2)]
    )
    names = ["input_ids", "attention_mask", *["token_type_ids"] * (family == "bert")]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", model_input_names=names
    )
    defaults = {
        "vocab_size": len(WORDS),
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 200,
        "pad_token_id": 1,
        "id2label": dict(enumerate("xyz")),
    }
    sizes = SIZES.get(family, {"intermediate_size": 24})
    config = transformers.AutoConfig.for_model(family, **defaults | sizes | settings)
    kind = kind or "ForTextEncoding" * (family == "t5")
    model = getattr(transformers, f"AutoModel{kind}").from_config(config).eval()
    random = torch.Generator().manual_seed(0)
    for name, weights in model.requires_grad_(False).named_parameters():
        weights.normal_(float("norm.weight" in name.lower()), 0.3, generator=random)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def static(folder, encoder):
    """Save a part of an encoder's table as a static model: real words, in a few megabytes."""
    table = load_file(f"{encoder}/model.safetensors")["embeddings.word_embeddings.weight"]
    tokenizer = Tokenizer.from_file(f"{encoder}/tokenizer.json")
    StaticModel(table[:, :64].copy(), tokenizer).save_pretrained(folder)
    return folder


def frozen(encoder, texts=TEXTS, **options):
    labels = ["xy"[number % 2] for number in range(len(texts))]
    return nearfit.fit(texts, labels, encoder=encoder, frozen=True, **options)


def assert_vectors(model, expected, texts=TEXTS):
    """`vote` shows the cosines between the encoder's own vectors."""
    units = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    wanted = units @ units.T
    assert np.ptp(wanted) > 1e-3
    answers = model.predict(texts, method="vote", evidence=len(texts))
    cosines = [[e.similarity for e in sorted(a.evidence, key=lambda e: e.id)] for a in answers]
    np.testing.assert_allclose(cosines, wanted, atol=2e-5)


def means(model, tokenizer, texts=TEXTS):
    return np.concatenate([model(**tokenizer(t, return_tensors="pt"))[0].mean(1) for t in texts])
