"""A checkpoint that would be misread is refused, with the cause."""

import json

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
def test_a_checkpoint_with_no_tokenizer_files_is_refused(tmp_path, family):
    tiny(tmp_path, family)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(nearfit.InputError, match="tokenizer"):
        frozen(tmp_path)


def test_another_models_tokenizer_is_refused(tmp_path, encoder):
    tiny(tmp_path)
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(tmp_path)
    with pytest.raises(nearfit.InputError, match="vectors for 12 tokens"):
        frozen(tmp_path)


def test_a_tokenizer_with_no_fast_version_is_refused(tmp_path):
    tiny(tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertweetTokenizer"}')
    (tmp_path / "vocab.txt").write_text("a 1\nb 1\n")
    (tmp_path / "bpe.codes").write_text("a b 1\n")
    with pytest.raises(nearfit.InputError, match="no fast version"):
        frozen(tmp_path)


def test_weights_under_other_keys_are_refused(tmp_path):
    tiny(tmp_path)
    rewrite(tmp_path, lambda weights: {f"_orig_mod.{k}": v for k, v in weights.items()})
    with pytest.raises(nearfit.InputError, match=r"lacks \d+ of .* embeddings.* _orig_mod"):
        frozen(tmp_path)


def test_a_classifier_with_no_classifier_weights_is_refused(tmp_path):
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


def test_an_image_model_with_weights_under_other_keys_is_refused(vision, tmp_path):
    rewrite(tmp_path, lambda weights: {f"_orig_mod.{k}": v for k, v in weights.items()})
    with pytest.raises(nearfit.InputError, match=r"lacks \d+ of its weights"):
        vision()


def test_images_leave_torchs_precision_as_the_user_set_it(vision):
    for value in ("ieee", "tf32"):  # The last is the default.
        torch.backends.cudnn.conv.fp32_precision = value
        assert vision().predict([samples.shape("disc", 0)])[0].label == "x"
        assert torch.backends.cudnn.conv.fp32_precision == value


def test_a_module_cannot_name_a_file_outside_its_folder(tmp_path):
    tiny(tmp_path / "other")
    (tmp_path / "own").mkdir()
    modules = [{"type": "sentence_transformers.models.Transformer", "path": "../other"}]
    (tmp_path / "own/modules.json").write_text(json.dumps(modules))
    with pytest.raises(nearfit.InputError, match="outside its folder"):
        frozen(tmp_path / "own")
