"""Whole models in eager mode, with no CPU fallback."""

import copy

import pytest
import torch
import transformers as hf

import models
from models import first_tensor, relative_error
from oracle import DEVICE, mirror

pytestmark = pytest.mark.usefixtures("_no_grad")

FLOAT32_ERROR = 2e-5


@pytest.fixture
def _no_grad():
    with torch.no_grad():
        yield


def run(model, inputs, device, dtype):
    inputs = {k: v.to(device, dtype if v.is_floating_point() else None) for k, v in inputs.items()}
    return first_tensor(copy.deepcopy(model).to(device, dtype)(**inputs))


def check_model(model, inputs, dtype=torch.float32):
    """In fp16, the device may be twice as far from the fp32 answer as the CPU's own fp16 is."""
    expected = run(model, inputs, "cpu", torch.float32)
    bound = FLOAT32_ERROR
    if dtype != torch.float32:
        bound = 2 * relative_error(run(model, inputs, "cpu", dtype), expected)
    assert relative_error(run(model, inputs, DEVICE, dtype), expected) <= bound


def check_generate(model, inputs, dtype=torch.float32, count=6):
    """The CPU, in fp32, scores the tokens that the device chose, and must find each the best."""
    options = {"max_new_tokens": count, "do_sample": False, "pad_token_id": 0}
    actual = (
        copy.deepcopy(model)
        .to(DEVICE, dtype)
        .generate(
            **mirror(inputs, DEVICE), **options, output_logits=True, return_dict_in_generate=True
        )
    )
    if dtype == torch.float32:
        assert torch.equal(actual.sequences.cpu(), model.generate(**inputs, **options))
    mask = torch.nn.functional.pad(inputs["attention_mask"], (0, count), value=1)
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    logits = model(actual.sequences.cpu(), attention_mask=mask, position_ids=positions).logits
    error = relative_error(torch.stack(actual.logits, 1), logits[:, -count - 1 : -1])
    assert error <= (FLOAT32_ERROR if dtype == torch.float32 else 2 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("name", models.ENCODERS)
def test_encoders(name):
    check_model(models.build(models.ENCODERS[name]), models.tokens(2, 11))


@pytest.mark.parametrize("name", models.DECODERS)
def test_decoders(name):
    check_generate(models.build(models.DECODERS[name]), models.tokens(2, 7, "left"))


@pytest.mark.parametrize("name", models.VISION)
def test_vision_models(name):
    model = models.build(models.VISION[name])
    check_model(model, {getattr(model, "main_input_name", "x"): models.images(2)})


def test_a_channels_last_net_in_fp16():
    model = models.build(models.VISION["resnet18"]).to(memory_format=torch.channels_last)
    check_model(model, {"x": models.images(1)}, torch.float16)


def test_a_decoder_in_bf16():
    model = models.build(models.DECODERS["llama"])
    check_generate(model, models.tokens(2, 7, "left"), torch.bfloat16)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
class TestPretrained:
    def test_minilm(self, dtype):
        name = "sentence-transformers/all-MiniLM-L6-v2"
        sentences = ["Pumice floats.", "Most other rocks sink straight to the bottom."]
        inputs = hf.AutoTokenizer.from_pretrained(name)(
            sentences, padding=True, return_tensors="pt"
        )
        check_model(hf.AutoModel.from_pretrained(name), inputs, dtype)

    @pytest.mark.slow
    def test_resnet50(self, dtype):
        model = hf.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
        image = torch.nn.functional.interpolate(models.images(1, 14), size=224, mode="bicubic")
        check_model(model, {"pixel_values": image}, dtype)

    def test_distilgpt2(self, dtype):
        name = "distilbert/distilgpt2"
        inputs = hf.AutoTokenizer.from_pretrained(name)("The volcano is", return_tensors="pt")
        check_generate(hf.AutoModelForCausalLM.from_pretrained(name), dict(inputs), dtype, count=5)
