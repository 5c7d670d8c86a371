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


def make_classifier(dropout=0.0):
    sizes = {"vocab_size": len(WORDS), "dim": 32, "n_layers": 1, "n_heads": 2, "hidden_dim": 32}
    rates = dict.fromkeys(["dropout", "attention_dropout", "seq_classif_dropout"], dropout)
    return hf.DistilBertForSequenceClassification(hf.DistilBertConfig(**sizes, **rates))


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


def test_a_pretrained_model_changes_mode_on_the_device(tmp_path):
    make_classifier().save_pretrained(tmp_path)
    load = hf.AutoModelForSequenceClassification.from_pretrained
    for model in (load(tmp_path).to(DEVICE), load(tmp_path, device_map=DEVICE)):
        assert model.train().training
        assert model.eval().device.type == DEVICE


SENTENCES = [{"input_ids": [2, 5 + i % 2, 7, 3], "labels": i % 2} for i in range(8)]


def make_trainer(model, folder, **options):
    options = hf.TrainingArguments(folder, learning_rate=0.01, disable_tqdm=True, **options)
    return hf.Trainer(model, options, train_dataset=SENTENCES, eval_dataset=SENTENCES)


def test_trainer_chooses_the_device_unless_told_not_to(tmp_path):
    assert hf.TrainingArguments(tmp_path, use_cpu=True).device.type == "cpu"
    assert hf.TrainingArguments(tmp_path, bf16=True).device.type == DEVICE


@pytest.mark.slow
@pytest.mark.parametrize("precision", [{}, {"bf16": True}, {"fp16": True}], ids=str)
def test_trainer(tmp_path, precision):
    trainer = make_trainer(make_classifier(), tmp_path, max_steps=12, **precision)
    batch = hf.default_data_collator(SENTENCES)
    before = copy.deepcopy(trainer.model).cpu()(**batch).loss.item()
    dtypes = set()
    trainer.model.classifier.register_forward_hook(lambda _, __, y: dtypes.add(y.dtype))
    trainer.train()
    assert trainer.model.device.type == DEVICE
    assert (torch.float32 in dtypes) == (not precision)
    on_cpu = make_classifier()
    on_cpu.load_state_dict(trainer.model.state_dict())
    after = on_cpu(**batch).loss.item()
    assert after < 0.9 * before
    expected = pytest.approx(after, rel=0.05 if precision else 1e-4)
    assert trainer.evaluate()["eval_loss"] == expected


@pytest.mark.slow
def test_trainer_resumes_with_the_same_dropout(tmp_path):
    def weights(checkpoint=None):
        trainer = make_trainer(make_classifier(0.5), tmp_path, max_steps=4, save_steps=2)
        trainer.train(checkpoint)
        return trainer.model.classifier.weight.tolist()

    assert weights() == weights(str(tmp_path / "checkpoint-2"))


@torch.no_grad()
def assert_matches_cpu(model, function, *inputs):
    actual = function(copy.deepcopy(model).to(DEVICE), *(x.to(DEVICE) for x in inputs))
    assert relative_error(actual, function(model, *inputs)) < 1e-5


@pytest.mark.slow
def test_a_mixture_of_experts():
    sizes = {"vocab_size": 9, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = hf.MixtralConfig(**sizes, **heads, experts_implementation="grouped_mm")
    ids = torch.randint(9, (2, 5))
    assert_matches_cpu(hf.MixtralModel(config), lambda m, x: m(x).last_hidden_state, ids)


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
