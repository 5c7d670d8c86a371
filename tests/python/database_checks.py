"""Judges one entry of PyTorch's databases, in one dtype and one check, against the CPU."""

import os
import random
import re
import warnings
from typing import NamedTuple
from unittest import mock

import torch
from torch.testing._internal.common_utils import set_rng_seed
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from database_cases import ENTRIES
from oracle import DEVICE, same_refusal

# From the best to the worst. "cpu" gives the right answer through the fallback.
VERDICTS = ["skipped", "passes", "cpu", "inexact", "raises", "wrong"]

TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
FLOAT32_TOLERANCE = 1e-5
# Where rounding passes the tolerance, we may be this many times further from float64 than the CPU.
ROUNDING_ALLOWANCE = 4
# A failure within this many tolerances is told apart, so that listing it hides no wrong result.
INEXACT_TOLERANCES = 10


class Case(NamedTuple):
    entry: str
    dtype: str
    check: str


class Outcome(NamedTuple):
    verdict: str
    detail: str = ""
    tried: int = 0
    samples: int = 0
    setup: str = ""  # the release of PyTorch, and the device

    def covers(self, most_samples=None):
        return self.tried >= min(self.samples, most_samples or self.samples)


class _RandomnessWatcher(TorchDispatchMode):
    drew = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        before = torch.get_rng_state()
        result = func(*args, **(kwargs or {}))
        self.drew |= not torch.equal(before, torch.get_rng_state())
        return result


def _is_random(call):
    with _RandomnessWatcher() as watcher:
        call.run("cpu")
    return watcher.drew


def _values(leaf):
    """Real numbers on the CPU: float64, or else the integers as they are."""
    tensor = torch.as_tensor(leaf).detach().cpu().to_dense()
    if tensor.is_complex():
        return torch.view_as_real(tensor.to(torch.complex128).resolve_conj())
    return tensor.double() if tensor.is_floating_point() else tensor


def _error(actual, expected):
    """The worst difference, relative to the element plus a typical one, or 1 if that is more."""
    actual, expected = _values(actual), _values(expected)
    same = (actual == expected) | ((actual != actual) & (expected != expected))
    if same.all():
        return 0.0
    if not expected.is_floating_point():
        return torch.inf
    typical = expected.abs().nan_to_num(0, 0).median().clamp(min=1)
    errors = (actual - expected).abs() / (expected.abs() + typical)
    return errors[~same].nan_to_num(torch.inf, torch.inf).max().item()


def _form(leaf):
    if isinstance(leaf, torch.Tensor):
        return leaf.dtype, tuple(leaf.shape)
    return type(leaf) if isinstance(leaf, float | complex) else leaf


def _float64_run(call):
    try:
        return tree_leaves(call.run("cpu", torch.float64))
    except (RuntimeError, TypeError):
        return None


def _difference(call, actual, expected, dtype):
    """The outcome if a result fails, or else None."""
    actual, expected = tree_leaves(actual), tree_leaves(expected)
    forms = [_form(x) for x in actual], [_form(x) for x in expected]
    if forms[0] != forms[1]:
        return Outcome("wrong", "{} instead of {}".format(*forms))
    inexact = None
    for i, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if not call.has_values or not isinstance(want, torch.Tensor | float | complex):
            continue
        own = getattr(want, "dtype", None)
        tolerance = max(TOLERANCES.get(x, FLOAT32_TOLERANCE) for x in (dtype, own))
        error = _error(got, want)
        if error <= tolerance:
            continue
        if _is_random(call):
            return None
        exact = _float64_run(call)
        if exact and _values(exact[i]).shape == _values(want).shape:
            theirs = _error(want, exact[i])
            allowed = max(tolerance, ROUNDING_ALLOWANCE * theirs if theirs < torch.inf else 0)
            if _error(got, exact[i]) <= allowed:
                continue
        detail = f"result {i} is off by {error:.2g}"
        if error > INEXACT_TOLERANCES * tolerance:
            return Outcome("wrong", detail)
        inexact = Outcome("inexact", detail)
    return inexact


def _on_device(call):
    """The result or the exception, and why the CPU had to help, if it did."""

    def attempt(strict):
        with mock.patch.dict(os.environ, PUMICE_STRICT=strict):
            try:
                try:
                    return call.run(DEVICE)
                finally:
                    torch.vulkan.synchronize()
            except Exception as error:
                return error

    result = attempt("1")
    refusal = isinstance(result, Exception) and re.search(
        r"(\S+) would run on the CPU, which PUMICE_STRICT=1 forbids(.*)", str(result)
    )
    return (attempt("0"), "".join(refusal.groups())) if refusal else (result, None)


def _summary(error):
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"


def _judge_refusal(call, expected):
    actual, _ = _on_device(call)
    if not isinstance(actual, Exception):
        return Outcome("wrong", f"no error, where the CPU raises {_summary(expected)}")
    # A kernel reports every bad index alike.
    if isinstance(actual, (same_refusal(type(expected)), IndexError)):
        return Outcome("passes")
    return Outcome("raises", f"{_summary(actual)}, where the CPU raises {_summary(expected)}")


def _judge_call(call, dtype, check):
    try:
        expected = call.run("cpu")
    except Exception as error:
        return _judge_refusal(call, error) if check == "errors" else Outcome("skipped")
    actual, fallback = _on_device(call)
    if isinstance(actual, Exception):
        return Outcome("raises", _summary(actual))
    if difference := _difference(call, actual, expected, dtype):
        return difference
    if fallback and "float64" in fallback:
        has_float64 = "float64" in torch.vulkan.get_device_properties().features
        return Outcome("cpu", fallback) if has_float64 else Outcome("skipped")
    return Outcome("cpu", fallback) if fallback else Outcome("passes")


def _setup():
    release = torch.__version__.partition("+")[0]
    return f"PyTorch {release} on {torch.vulkan.get_device_name().partition(' (')[0]}"


def judge(case, earlier=None, most_samples=None, seed=0):
    """The worst outcome of a case's samples. It goes on from an earlier one of the same seed."""
    dtype = getattr(torch, case.dtype)
    worst = earlier if earlier and earlier.setup == _setup() else Outcome("skipped")
    start = worst.tried
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        set_rng_seed(0)
        calls = [*enumerate(ENTRIES[case.entry].calls(dtype, case.check))]
        random.Random(f"{case} {seed}").shuffle(calls)
        for i, call in calls[start:most_samples]:
            verdict, detail, *_ = _judge_call(call, dtype, case.check)
            if VERDICTS.index(verdict) > VERDICTS.index(worst.verdict):
                worst = Outcome(verdict, detail and f"sample {i}: {detail}")
    return worst._replace(tried=len(calls[:most_samples]), samples=len(calls), setup=_setup())
