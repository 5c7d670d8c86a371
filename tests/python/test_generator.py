"""`pumice.Generator` against Transformers' `generate` on the CPU."""

import copy
import functools
import io
import runpy
from pathlib import Path

import pytest
import torch
import transformers as hf
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import pumice
from models import DECODER, NO_END, SIZES, build
from oracle import DEVICE, counted
from pumice import _generator_session
from pumice._generator_last_row import keep_last_rows

CONTEXT = 64
# Weights this large make each token depend on those before it.
LIVELY = {"initializer_range": 0.2, **NO_END}
TEXT = {**DECODER, **LIVELY}
ONE_LAYER = {"num_hidden_layers": 1}
SLIDING = {**TEXT, **ONE_LAYER, "sliding_window": 6}
MIXED = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 6}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.5] * 16, "long_factor": [4.0] * 16}

CONFIGS = {
    "gpt2": lambda: hf.GPT2Config(
        vocab_size=211, n_positions=CONTEXT, **SIZES | ONE_LAYER, **LIVELY
    ),
    "llama": lambda: hf.LlamaConfig(**TEXT),
    "qwen": lambda: hf.Qwen3Config(**TEXT, **MIXED, head_dim=32, use_sliding_window=True),
    "gemma": lambda: hf.Gemma2Config(
        **SLIDING, head_dim=32, attn_logit_softcapping=0.5, tie_word_embeddings=False
    ),
    "phi": lambda: hf.Phi3Config(
        **SLIDING, rope_parameters=LONG_ROPE, original_max_position_embeddings=CONTEXT
    ),
}


@pytest.fixture
def _small_chunks(monkeypatch):
    """Products of so few rows take a software driver a tenth of the time to compile."""
    monkeypatch.setattr(_generator_session, "_CHUNKS", (4,))


@functools.cache
def pair(name):
    """A model on the CPU, in the one form that applies soft caps, and a generator for its copy."""
    make = hf.AutoModelForCausalLM.from_config
    model = build(lambda: make(CONFIGS[name](), attn_implementation="eager"))
    return model, pumice.Generator(copy.deepcopy(model).to(DEVICE), CONTEXT)


def prompt(length, batch=2):
    return torch.randint(3, 200, (batch, length))


def assert_generates_alike(models, tokens, cache=None, **options):
    model, generator = models
    options = {
        "max_new_tokens": 8,
        "return_dict_in_generate": True,
        "output_logits": True,
    } | options
    expected = model.generate(tokens, **options)
    actual = generator.generate(tokens, past_key_values=cache, **options)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    assert_close(actual.logits[0], expected.logits[0], rtol=1e-4, atol=1e-4)
    if "eos_token_id" not in options:
        assert_close(actual.logits, expected.logits, rtol=1e-4, atol=1e-4)
    return actual


@pytest.mark.parametrize("name", CONFIGS)
def test_greedy_tokens_up_to_a_full_context(name, request):
    if name != "llama":
        request.getfixturevalue("_small_chunks")
    assert_generates_alike(pair(name), prompt(3))
    assert_generates_alike(pair(name), prompt(CONTEXT - 8))


@pytest.mark.slow
def test_a_real_model(monkeypatch):
    monkeypatch.setattr(_generator_session, "_CHUNKS", (1,))  # one plan, to halve the compiling
    name = "distilbert/distilgpt2"
    tokens = hf.AutoTokenizer.from_pretrained(name)("The volcano is", return_tensors="pt")
    model = hf.AutoModelForCausalLM.from_pretrained(name)
    expected = model.generate(**tokens, max_new_tokens=6)
    generator = pumice.Generator(model.to(DEVICE), max_context=16)
    assert generator.generate(**tokens, max_new_tokens=6).tolist() == expected.tolist()


@pytest.mark.slow
@pytest.mark.usefixtures("_small_chunks")
def test_the_chat_example(tmp_path, monkeypatch, capsys):
    hf.AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(tmp_path)
    hf.GPT2LMHeadModel(hf.GPT2Config(**SIZES | ONE_LAYER)).save_pretrained(tmp_path)
    monkeypatch.setattr("sys.argv", ["chat", f"--model={tmp_path}", "--max-new-tokens=3"])
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello\nAnd then?\n"))
    runpy.run_path(Path(__file__).parents[2] / "examples/chat.py", run_name="__main__")
    assert capsys.readouterr().out.count("[3 tokens in") == 2


def test_a_new_length_plans_and_compiles_nothing():
    _, generator = pair("llama")
    generator.generate(prompt(5), max_new_tokens=2)
    for length in (1, 32, 45):
        generate = functools.partial(generator.generate, prompt(length), max_new_tokens=5)
        assert counted("plans", generate) == 0


def test_chunks_cover_a_prompt_with_little_padding():
    for count in range(1, 1200):
        padding = sum(_generator_session.chunks_for(count, (32, 128, 512))) - count
        assert 0 <= padding < min(256, max(32, count))


def test_a_step_computes_only_the_rows_that_its_last_needs():
    class Block(torch.nn.Linear):
        def forward(self, x, bias):
            mixed = super().forward(x).cumsum(1)
            shared = super().forward(mixed)
            y = shared + super().forward(shared.tanh()) * bias
            y = y * y.square().mean(-1, keepdim=True)
            return y[:, -1:], shared

    block, inputs = Block(8, 8), (torch.randn(2, 5, 8), torch.randn(5, 8))
    traced = torch.export.export(block, inputs).module()
    keep_last_rows(traced.graph)
    traced.recompile()
    with FlopCounterMode(display=False) as counter:
        actual = traced(*inputs)
    assert_close(actual, block(*inputs))
    assert counter.get_total_flops() == 2 * (5 + 5 + 1) * 2 * 8 * 8


def test_the_model_is_left_as_it_was():
    _, generator = pair("phi")
    generator.generate(prompt(3), max_new_tokens=1)
    assert generator.model.config._attn_implementation == "eager"
    assert generator.model.model.rotary_emb.rope_type == "longrope"


@pytest.mark.usefixtures("_small_chunks")
def test_follows_changed_and_replaced_weights():
    for model in (pair("gpt2")[0], pair("gpt2")[1].model):
        model.transformer.h[0].mlp.c_fc.weight.data.neg_()
    assert_generates_alike(pair("gpt2"), prompt(3))
    for model in (pair("gpt2")[0], pair("gpt2")[1].model):
        model.lm_head.weight = torch.nn.Parameter(-model.lm_head.weight)
    with torch.autocast("vulkan"):
        assert_generates_alike(pair("gpt2"), prompt(3))
    pair("gpt2")[1].model.cpu()
    with pytest.raises(ValueError, match="the model is on cpu"):
        pair("gpt2")[1].generate(prompt(3))
    pair("gpt2")[1].model.to(DEVICE)


def test_a_chat_goes_on_from_its_cache():
    models = pair("llama")
    generator = models[1]
    first = assert_generates_alike(models, prompt(30))
    longer = torch.cat([first.sequences, prompt(5)], 1)

    def steps(cache):
        generate = functools.partial(generator.generate, max_new_tokens=1, cache=cache)
        return counted("dispatches", lambda: generate(longer))

    assert steps(first[-1]) < 0.6 * steps(None)
    assert_generates_alike(models, longer, generator.cache)
    longer[0, 20] += 1
    assert_generates_alike(models, longer, generator.cache)
    assert_generates_alike(models, prompt(4), generator.cache)


class Recorder(list):
    def put(self, tokens):
        self.append(tokens.tolist())

    def end(self):
        self.append("end")


def test_a_padded_batch_with_end_tokens_and_a_streamer():
    model, generator = models = pair("qwen")
    tokens = prompt(9)
    tokens[1, :4] = 0
    free = assert_generates_alike(models, tokens, attention_mask=tokens != 0).sequences
    options = {"eos_token_id": [int(free[0, 11]), int(free[1, 13])], "max_new_tokens": 8}
    assert assert_generates_alike(models, tokens, **options).sequences.shape[1] <= 14
    assert_generates_alike(models, tokens, **options, min_new_tokens=4)

    expected, actual = Recorder(), Recorder()
    model.generate(tokens, streamer=expected, **options)
    generator.generate(tokens, streamer=actual, **options)
    assert actual == expected


@pytest.mark.usefixtures("_small_chunks")
def test_a_padded_batch_of_a_model_that_takes_no_positions():
    sizes = {"d_model": 32, "decoder_layers": 1, "decoder_attention_heads": 1, "init_std": 0.2}
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None, "begin_suppress_tokens": []}
    model = build(lambda: hf.WhisperForCausalLM(hf.WhisperConfig(vocab_size=211, **sizes, **ids)))
    model.generation_config.decoder_start_token_id = None
    generator = pumice.Generator(copy.deepcopy(model).to(DEVICE), CONTEXT)
    tokens = prompt(6)
    tokens[1, :3] = 0
    assert_generates_alike((model, generator), tokens, attention_mask=tokens != 0)


def test_follows_the_generation_config(monkeypatch):
    models = pair("llama")
    tokens = prompt(20)
    free = assert_generates_alike(models, tokens).sequences[0].tolist()
    for model in (models[0], models[1].model):
        monkeypatch.setattr(model.generation_config, "repetition_penalty", 5.0)
        monkeypatch.setattr(model.generation_config, "begin_suppress_tokens", [free[20]])
    # The last two are outside the vocabulary.
    suppressed = torch.tensor([*free[21:23], free[23] - 211, 999])
    assert_generates_alike(
        models,
        tokens,
        max_new_tokens=30,
        suppress_tokens=suppressed,
        logits_processor=None,
    )
    stop = hf.StoppingCriteriaList([hf.MaxLengthCriteria(23)])
    assert models[1].generate(tokens, stopping_criteria=stop).shape == (2, 23)


def test_a_seed_repeats_a_sample():
    _, generator = pair("llama")
    tokens = prompt(4).to(DEVICE)

    def sample(seed):
        torch.manual_seed(seed)
        result = generator.generate(tokens, do_sample=True, top_p=0.9, max_new_tokens=12)
        assert result.device == tokens.device
        return result.tolist()

    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_new_tokens": CONTEXT}, ValueError, "3 tokens and 64 new ones pass .* of 64"),
        ({"max_length": 3}, ValueError, "leave no room"),
        ({"num_beams": 2}, NotImplementedError, "num_beams=2"),
        ({"logits_processor": [print]}, NotImplementedError, "logits_processor"),
        (
            {"generation_config": hf.GenerationConfig(no_repeat_ngram_size=2)},
            NotImplementedError,
            "ngram",
        ),
        ({"do_sample": True, "top_p": 2}, ValueError, "top_p must be from 0 to 1, got 2"),
        ({"attention_mask": torch.tensor([[1, 1, 0]] * 2)}, ValueError, "on the left"),
        ({"past_key_values": hf.DynamicCache()}, TypeError, "this generator's"),
        ({"input_ids": [[5]]}, TypeError, "tensor of token ids, got list"),
        ({"input_ids": torch.tensor([[211]])}, IndexError, "from 0 to 210"),
    ],
)
def test_a_refusal_leaves_it_usable(options, error, message):
    with pytest.raises(error, match=message):
        pair("llama")[1].generate(**{"input_ids": prompt(3), **options})
    assert_generates_alike(pair("llama"), prompt(3), max_new_tokens=2)


@pytest.mark.usefixtures("_small_chunks")
def test_layers_that_share_keys_share_a_cache():
    config = hf.Gemma4TextConfig(
        **TEXT,
        head_dim=16,
        global_head_dim=16,
        layer_types=["full_attention"] * 2,
        num_kv_shared_layers=1,
        hidden_size_per_layer_input=0,
    )
    model = build(lambda: hf.Gemma4ForCausalLM(config))
    generator = pumice.Generator(copy.deepcopy(model).to(DEVICE), CONTEXT)
    assert_generates_alike((model, generator), prompt(7))
    assert len(generator._session._state.caches) == 2


@pytest.mark.slow
@pytest.mark.usefixtures("_small_chunks")
def test_a_quantized_model_generates_and_ships(tmp_path):
    config = hf.LlamaConfig(**TEXT | ONE_LAYER, tie_word_embeddings=True)
    model = pumice.quantize(build(lambda: hf.LlamaForCausalLM(config)), "int4")
    generator = pumice.Generator(copy.deepcopy(model).to(DEVICE), CONTEXT)
    tokens = assert_generates_alike((model, generator), prompt(7, batch=1)).sequences
    generator.export(tmp_path / "m.pt2")
    zero = torch.tensor([0])
    assert pumice.load(tmp_path / "m.pt2")(tokens[:, :7], zero, zero).item() == tokens[0, 7]


def test_refuses_attention_that_it_would_get_wrong():
    sinks = hf.GptOssConfig(**TEXT, head_dim=32, num_local_experts=2, num_experts_per_tok=1)
    recurrent = hf.MambaConfig(vocab_size=211, hidden_size=16, num_hidden_layers=1)
    own = hf.BloomConfig(vocab_size=211, hidden_size=16, n_layer=1, n_head=2)
    stateful = hf.RecurrentGemmaConfig(**TEXT | {"num_hidden_layers": 3}, lru_width=64)
    for config, message in (
        (stateful, "state outside its cache"),
        (sinks, "s_aux"),
        (recurrent, "Interface|Mamba"),
        (own, "BloomForCausalLM"),
    ):
        with pytest.raises(NotImplementedError, match=message):
            pumice.Generator(hf.AutoModelForCausalLM.from_config(config)).export("unused.pt2")


def test_a_file_holds_its_cache_and_one_copy_of_the_weights(tmp_path):
    sizes = {"intermediate_size": 1024, "vocab_size": 8000, "tie_word_embeddings": True}
    model = build(lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT | ONE_LAYER | sizes)))
    weight_bytes = sum(x.nbytes for x in model.parameters())
    pumice.Generator(model, 24).export(tmp_path / "m.pt2")
    expected = model.generate(prompt(12, batch=1), max_new_tokens=4)

    seed = torch.tensor([0]).to(DEVICE).cpu()  # PyTorch counts no memory before its first tensor
    before = torch.vulkan.memory_allocated()
    torch.vulkan.reset_peak_memory_stats()
    step = pumice.load(tmp_path / "m.pt2")
    for position, end in ((0, 12), (12, 13), (13, 14), (14, 15)):
        token = step(expected[:, position:end], torch.tensor([position]), seed)
        assert token.item() == expected[0, end]
    assert 1 <= (torch.vulkan.max_memory_allocated() - before) / weight_bytes <= 1.15
    with pytest.raises(IndexError, match="24"):
        step(token, torch.tensor([24]), seed)
