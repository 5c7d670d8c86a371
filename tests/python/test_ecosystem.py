"""Libraries that are built on PyTorch, with small models of random weights."""

import copy

import pytest
import safetensors
import safetensors.torch
import torch
import transformers as hf

from models import relative_error
from oracle import DEVICE

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "light", "heavy", "rock"]


def make_classifier():
    sizes = {"vocab_size": len(WORDS), "dim": 32, "n_layers": 1, "n_heads": 2, "hidden_dim": 32}
    plain = dict.fromkeys(["dropout", "attention_dropout", "seq_classif_dropout"], 0.0)
    return hf.DistilBertForSequenceClassification(hf.DistilBertConfig(**sizes, **plain))


def test_safetensors(tmp_path):
    path, x = tmp_path / "x.safetensors", torch.randn(4, 6)
    safetensors.torch.save_file({"x": x.to(DEVICE)}, path)
    with safetensors.safe_open(path, "pt", device="vulkan:0") as file:
        part = file.get_slice("x")[1:3]
    whole = safetensors.torch.load_file(path, device=DEVICE)["x"]
    assert whole.is_vulkan
    assert part.is_vulkan
    assert (whole.tolist(), part.tolist()) == (x.tolist(), x[1:3].tolist())
    assert safetensors.torch.load_file(path)["x"].is_cpu


def test_pipeline(tmp_path):
    make_classifier().save_pretrained(tmp_path)
    hf.BertTokenizer({word: i for i, word in enumerate(WORDS)}).save_pretrained(tmp_path)
    ours, cpu = (
        hf.pipeline("text-classification", str(tmp_path), device=d) for d in (DEVICE, "cpu")
    )
    assert ours.model.device.type == DEVICE
    (actual,), (expected,) = ours("light rock"), cpu("light rock")
    assert actual == {"label": expected["label"], "score": pytest.approx(expected["score"])}


@pytest.mark.slow
def test_trainer(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", DEVICE)
    data = [{"input_ids": [2, 5 + i % 2, 7, 3], "labels": i % 2} for i in range(8)]
    options = hf.TrainingArguments(
        tmp_path, max_steps=12, learning_rate=0.01, save_steps=12, disable_tqdm=True
    )
    trainer = hf.Trainer(make_classifier(), options, train_dataset=data, eval_dataset=data)
    batch = hf.default_data_collator(data)
    before = copy.deepcopy(trainer.model).cpu()(**batch).loss.item()
    trainer.train()
    after = copy.deepcopy(trainer.model).cpu()(**batch).loss.item()
    assert trainer.model.device.type == DEVICE
    assert after < 0.9 * before
    assert trainer.evaluate()["eval_loss"] == pytest.approx(after, rel=1e-4)
    assert (tmp_path / "checkpoint-12" / "optimizer.pt").exists()


@torch.no_grad()
def assert_matches_cpu(model, function, *inputs):
    actual = function(copy.deepcopy(model).to(DEVICE), *(x.to(DEVICE) for x in inputs))
    assert relative_error(actual, function(model, *inputs)) < 1e-5


@pytest.mark.slow
def test_timm():
    import timm

    model = timm.create_model("test_convnext", depths=[1, 0, 0, 0], dims=[8] * 4, ls_init_value=1.0)
    assert_matches_cpu(model, lambda model, x: model(x), torch.randn(2, 3, 32, 32))


@pytest.mark.slow
def test_diffusers():
    import diffusers

    model = diffusers.UNet2DModel(
        block_out_channels=[8],
        down_block_types=["DownBlock2D"],
        up_block_types=["UpBlock2D"],
        layers_per_block=1,
        norm_num_groups=2,
        add_attention=False,
    )
    noise = diffusers.DDPMScheduler().add_noise

    def denoise(model, x, steps):
        return model(noise(x, x.flip(0), steps), steps).sample

    assert_matches_cpu(model, denoise, torch.randn(2, 3, 8, 8), torch.tensor([3, 700]))


def test_the_profiler_times_operators_on_the_device():
    x = torch.ones(4, device=DEVICE)
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.PrivateUse1]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        for _ in range(600):  # more than one pool of queries
            x.t().neg()
    rows = {row.key: row for row in profile.key_averages()}
    assert rows["aten::neg"].self_device_time_total > 0
    assert rows["aten::neg"].device_memory_usage == 600 * x.nbytes
    assert rows["aten::t"].self_device_time_total == 0


def test_events_time_the_work_between_them():
    start, end = (torch.vulkan.Event(enable_timing=True) for _ in range(2))
    start.record()
    torch.ones(1 << 16, device=DEVICE).neg()
    end.record()
    end.synchronize()
    assert start.query()
    assert start.elapsed_time(end) > 0
