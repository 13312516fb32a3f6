"""nearfit's own transformer, against `transformers`, for every family that it takes."""

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import nearfit
from nearfit.encoders.batches import Batch, place
from nearfit.records import Schema
from nearfit.tasks.pretrained import load_pretrained

FAMILIES = ["bert", "roberta", "distilbert", "mpnet", "xlm-roberta"]
WORDS = ["<s>", "<pad>", "</s>", "<unk>", *"abcdefgh"]
# The last is long enough to reach MPNet's farthest bucket of distances.
TEXTS = ["a", "b c d e", "h g z a a b c", " ".join("abcdefg" * 25)]


def tiny(family, loader, folder):
    """Save a model with large random weights, so that every part of it shows in its output."""
    paired = "<s> $A </s> $B:1 </s>:1" if family == "bert" else "<s> $A </s> </s> $B </s>"
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", paired, [("<s>", 0), ("</s>", 2)]
    )
    names = ["input_ids", "attention_mask", *["token_type_ids"] * (family == "bert")]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", model_input_names=names
    )
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(WORDS),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=200,
        pad_token_id=1,
        id2label=dict(enumerate("xyz")),
        **{"hidden_dim" if family == "distilbert" else "intermediate_size": 24},
    )
    model, random = loader.from_config(config).eval(), torch.Generator().manual_seed(0)
    for name, weights in model.requires_grad_(False).named_parameters():
        weights.normal_(float("norm.weight" in name.lower()), 0.3, generator=random)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("inputs", [TEXTS, [("a b", "c"), ("d", "e f g h")]], ids=["text", "pair"])
def test_every_token_gets_the_state_that_transformers_gives_it(family, inputs, tmp_path):
    model, tokenizer = tiny(family, transformers.AutoModel, tmp_path)
    padded = tokenizer(inputs, padding=True, return_tensors="pt")
    expected = model(**padded).last_hidden_state[padded.attention_mask.bool()]

    encoder = load_pretrained(Schema("text", "class"), str(tmp_path), [])[1].eval()
    batch = Batch([place(encoder.items(inputs, by_word=False))], torch.device("cpu"))
    torch.testing.assert_close(
        encoder.run(encoder.embed(batch), batch), expected, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fine_tuned_classifier_keeps_its_own_scores(family, tmp_path):
    theirs, tokenizer = tiny(family, transformers.AutoModelForSequenceClassification, tmp_path)
    expected = theirs(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.softmax(1)

    answers = nearfit.fit(["a b"], ["x"], encoder=tmp_path).predict(TEXTS, method="base")
    found = torch.tensor([[answer.scores[label] for label in "xyz"] for answer in answers])
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
