"""Whole models from stock .pt2 files, at shapes other than those traced."""

import pytest
import torch
import transformers as hf
from torch.export import Dim

import pumice
from archives import save
from models import DECODERS, ENCODERS, VISION, build, first_tensor, images, relative_error, tokens

BATCH = {0: Dim("batch", max=64)}
TEXT = {0: Dim("batch", max=64), 1: Dim("length", max=256)}


def assert_matches(run, model, *args, **kwargs):
    with torch.no_grad():
        expected = first_tensor(model(*args, **kwargs))
    actual = run(*args, **kwargs)
    actual = next(iter(actual.values())) if isinstance(actual, dict) else actual
    assert actual.shape == expected.shape
    assert relative_error(actual, expected) < 1e-4


@pytest.mark.parametrize("name", ["resnet18", pytest.param("mobilenet_v2", marks=pytest.mark.slow)])
def test_convolutional_net(name, tmp_path):
    model = build(VISION[name])
    shapes = [{**BATCH, 2: Dim.DYNAMIC}]
    run = pumice.load(save(tmp_path / "m.pt2", model, (images(2),), dynamic_shapes=shapes))
    assert_matches(run, model, torch.randn(1, 3, 75, 64))


def test_vit(tmp_path):
    model = build(VISION["vit"])
    run = pumice.load(save(tmp_path / "m.pt2", model, (images(2),), dynamic_shapes=[BATCH]))
    assert_matches(run, model, images(3))


def test_bert(tmp_path):
    model = build(ENCODERS["bert"])
    shapes = dict.fromkeys(tokens(2, 8), TEXT)
    run = pumice.load(save(tmp_path / "m.pt2", model, (), tokens(2, 8), shapes))
    assert_matches(run, model, **tokens(3, 13))
    assert_matches(run, model, **tokens(1, 5))
    assert list(run(**tokens(1, 5))) == ["last_hidden_state", "pooler_output"]


def test_gpt2_without_its_cache(tmp_path):
    model = build(DECODERS["gpt2"])
    model.config.use_cache = False
    shapes = dict.fromkeys(tokens(2, 8), TEXT)
    run = pumice.load(save(tmp_path / "m.pt2", model, (), tokens(2, 8), shapes))
    assert_matches(run, model, **tokens(3, 13))


def test_whisper_encoder(tmp_path):
    config = hf.WhisperConfig(
        d_model=48,
        encoder_layers=2,
        encoder_ffn_dim=64,
        num_mel_bins=8,
        max_source_positions=20,
    )
    model = build(lambda: hf.models.whisper.modeling_whisper.WhisperEncoder(config))
    path = save(tmp_path / "m.pt2", model, (torch.randn(2, 8, 40),), dynamic_shapes=[BATCH])
    assert_matches(pumice.load(path), model, torch.randn(3, 8, 40))
