"""PyTorch's op_db and module_db, as calls that can be made on any device."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import ModuleErrorEnum, module_db
from torch.utils._pytree import tree_leaves, tree_map_only

from oracle import mirror

DTYPES = ["float32", "float16", "bfloat16", "int64", "bool", "complex64"]
CHECKS = ["forward", "strided", "out", "backward", "errors"]

# These take their other tensors on the CPU, on every device.
KEEP_ARGUMENTS_ON_CPU = {"tensor_split"}
# These may choose any of several equal elements, so their inputs are made distinct.
CHOOSE_AMONG_TIES = {"argsort", "kthvalue", "median", "mode", "msort", "nanmedian", "sort", "topk"}
# The CPU misreads these entries' joined targets if they have gaps.
NEED_NO_GAPS_ON_CPU = {"nn.CTCLoss", "nn.functional.ctc_loss"}
# These give the statistics of a 16-bit input in float32, where the CPU rounds them.
KEEP_WIDE_STATISTICS = {
    *("_batch_norm_with_update", "_native_batch_norm_legit"),
    *("native_batch_norm", "native_group_norm", "native_layer_norm"),
}

# `linear_cross_entropy` picks another algorithm for the CPU than for accelerators.
if chunking := getattr(torch.nn.modules, "linear_cross_entropy_options", None):
    chunking._auto_acc_policy = lambda *_: "compact"


@dataclass(frozen=True)
class Call:
    """Tensors and modules are among the arguments, on the CPU."""

    function: Callable
    args: tuple
    kwargs: dict
    moves_only_first: bool = False
    has_values: bool = True  # false for uninitialised memory

    def run(self, device, dtype=None):
        """The results, and the arguments afterwards. `dtype` replaces every floating dtype."""
        args, kwargs = mirror((self.args, self.kwargs), device)
        if self.moves_only_first:
            args = (args[0], *self.args[1:])
        if dtype:
            args, kwargs = tree_map_only(torch.Tensor, _widening(dtype), (args, kwargs))
            kwargs = tree_map_only(torch.dtype, lambda x: _widened(x, dtype), kwargs)
        args = tree_map_only(torch.nn.Module, lambda x: copy.deepcopy(x).to(device, dtype), args)
        if "device" in kwargs:
            kwargs["device"] = device
        result = self.function(*args, **kwargs)
        modules = [x for x in args if isinstance(x, torch.nn.Module)]
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        return result, tensors, [[*module.buffers()] for module in modules]


def _widened(dtype, wide):
    if dtype.is_complex:
        return wide.to_complex()
    return wide if dtype.is_floating_point else dtype


def _widening(wide):
    return lambda tensor: tensor.to(_widened(tensor.dtype, wide))


def _with_gaps(tensor):
    """The same values in every other element of a storage, from an odd offset."""
    if tensor.layout != torch.strided or tensor.is_conj():
        return tensor
    return tensor.new_ones(*tensor.shape, 2)[..., 1].copy_(tensor)


def _without_ties(tensor):
    """Of distinct elements. Chance makes float32 so, and bool cannot be."""
    if tensor.dtype not in (torch.float16, torch.bfloat16, torch.int64):
        return tensor
    distinct = torch.randperm(tensor.numel()).view(tensor.shape)
    if tensor.is_floating_point():
        distinct = (distinct + (1 << 13)).short().view(tensor.dtype)
    return tensor.detach().copy_(distinct).requires_grad_(tensor.requires_grad)


def _with_rounded_statistics(function, x, *args, **kwargs):
    output, mean, deviation, *rest = function(x, *args, **kwargs)
    return output, mean.to(x.dtype), deviation.to(x.dtype), *rest


def _gradients(function, differentiated, post_process=lambda result: result):
    """`differentiated` says which of the arguments' leaves take a gradient."""

    def gradients(*args, **kwargs):
        leaves = tree_leaves((args, kwargs))
        inputs = [x.requires_grad_() for x, on in zip(leaves, differentiated, strict=True) if on]
        inputs += [p for x in args if isinstance(x, torch.nn.Module) for p in x.parameters()]
        results = tree_leaves(post_process(function(*args, **kwargs)))
        outputs = [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]
        generator = torch.Generator().manual_seed(0)
        # Exact in every dtype.
        upstream = [(torch.randint(-8, 9, x.shape, generator=generator) / 8).to(x) for x in outputs]
        return torch.autograd.grad(outputs, inputs, upstream, materialize_grads=True)

    return gradients


def _backward(call, post_process=lambda result: result):
    leaves = tree_leaves((call.args, call.kwargs))
    differentiated = [isinstance(x, torch.Tensor) and x.requires_grad for x in leaves]
    args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.detach, (call.args, call.kwargs))
    function = _gradients(call.function, differentiated, post_process)
    return replace(call, function=function, args=args, kwargs=kwargs)


def _without_gaps_on_cpu(function, *args, **kwargs):
    args = tree_map_only(torch.Tensor, lambda x: x.contiguous() if x.is_cpu else x, args)
    return function(*args, **kwargs)


def _strided(call, name):
    if name in NEED_NO_GAPS_ON_CPU:
        call = replace(call, function=functools.partial(_without_gaps_on_cpu, call.function))
    args, kwargs = tree_map_only(torch.Tensor, _with_gaps, (call.args, call.kwargs))
    return replace(call, args=args, kwargs=kwargs)


def _with_out(function, *args, **kwargs):
    result = function(*args, **kwargs)
    out = tree_map_only(torch.Tensor, lambda x: _with_gaps(torch.ones_like(x)), result)
    function(*args, **kwargs, out=out if isinstance(out, torch.Tensor | list) else tuple(out))
    # Some CPU kernels ignore the strides of `out`, so the oracle is the plain result. Only where
    # PyTorch never writes it, as in `ihfftn` along one dim, may the device leave it too.
    leaves = tree_leaves(out)
    return result if leaves[0].is_cpu and any((x != 1).any() for x in leaves) else out


class Operator:
    def __init__(self, info):
        self.name = info.full_name
        self._info = info

    def calls(self, dtype, check):
        info = self._info
        if check == "errors":
            has_errors = dtype == torch.float32 and info.error_inputs_func
            errors = info.error_inputs_func(info, "cpu") if has_errors else []
            return [self._call(error.sample_input) for error in errors]
        if check == "backward":
            if not info.supports_autograd or dtype not in info.supported_backward_dtypes("cpu"):
                return []
            samples = self._samples(dtype, requires_grad=True)
            return [_backward(self._call(x), x.output_process_fn_grad) for x in samples]
        if not info.supports_dtype(dtype, "cpu"):
            return []
        samples = self._samples(dtype, requires_grad=False)
        calls = [self._call(sample) for sample in samples]
        if check == "strided":
            return [_strided(call, self.name) for call in calls]
        if check == "forward":
            return calls
        with_out = self._comparable(functools.partial(_with_out, info))
        forms = [replace(call, function=with_out) for call in calls if info.supports_out]
        return forms + [
            replace(call, function=info.inplace_variant)
            for call, sample in zip(calls, samples, strict=True)
            if info.inplace_variant and not sample.broadcasts_input
        ]

    def _samples(self, dtype, requires_grad):
        # `sample_inputs` walks the stack for each sample, which takes longer than to run it.
        return [*self._info.sample_inputs_func(self._info, "cpu", dtype, requires_grad)]

    def _comparable(self, function):
        rounding = functools.partial(_with_rounded_statistics, function)
        return rounding if self.name in KEEP_WIDE_STATISTICS else function

    def _call(self, sample):
        first = _without_ties(sample.input) if self.name in CHOOSE_AMONG_TIES else sample.input
        return Call(
            self._comparable(self._info),
            (first, *sample.args),
            sample.kwargs,
            moves_only_first=self.name in KEEP_ARGUMENTS_ON_CPU,
            has_values="empty" not in self.name and "resize" not in self.name,
        )


def _apply(module, *args, **kwargs):
    return module(*args, **kwargs)


class Module:
    """Runs forward in eval mode, without gradients, and backward in training mode."""

    def __init__(self, info):
        self.name = info.name
        self._info = info

    def calls(self, dtype, check):
        if check == "errors" and dtype == torch.float32:
            return self._bad_calls()
        if check in ("out", "errors") or not dtype.is_floating_point:
            return []
        trains = check == "backward"
        inputs = self._info.module_inputs_func(
            self._info, device="cpu", dtype=dtype, requires_grad=trains, training=trains
        )
        calls = [self._call(x, dtype, trains) for x in inputs if x.forward_input]
        if check == "backward":
            return [_backward(call) for call in calls]
        return [_strided(call, self.name) for call in calls] if check == "strided" else calls

    def _bad_calls(self):
        find = self._info.module_error_inputs_func or (lambda *_, **__: [])
        errors = find(self._info, "cpu", torch.float32, requires_grad=False, training=False)
        late = [x for x in errors if x.error_on == ModuleErrorEnum.FORWARD_ERROR]
        return [self._call(x.module_error_input, torch.float32, False) for x in late]

    def _call(self, inputs, dtype, trains):
        made, given = inputs.constructor_input, inputs.forward_input
        module = self._info.module_cls(*made.args, **made.kwargs).to(dtype).train(trains)
        if self._info.is_lazy:
            module(*given.args, **given.kwargs)
        function = _apply if trains else torch.no_grad()(_apply)
        return Call(function, (module, *given.args), given.kwargs)


# Jiterator entries compile CUDA source, and so exist on no other device.
ENTRIES = {
    entry.name: entry
    for entry in [*map(Operator, op_db), *map(Module, module_db)]
    if "jiterator" not in entry.name
}
