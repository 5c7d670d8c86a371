"""Five ops on every dim of ranks 1 to 5, for each way that ExecuTorch can be asked to hold them."""

import functools
import itertools

import torch
from executorch.backends.vulkan.serialization.vulkan_graph_schema import (
    VkMemoryLayout,
    VkStorageType,
)
from exporting import FLOAT16, FLOAT32, Case, Function, vulkan

STORAGES = {
    "buffer": VkStorageType.BUFFER,
    "texture2d": VkStorageType.TEXTURE_2D,
    "texture3d": VkStorageType.TEXTURE_3D,
}
PACKINGS = {
    "width": VkMemoryLayout.TENSOR_WIDTH_PACKED,
    "height": VkMemoryLayout.TENSOR_HEIGHT_PACKED,
    "channels": VkMemoryLayout.TENSOR_CHANNELS_PACKED,
}
TRACED = (4, 5, 4, 6, 5)
BOUND = 7


def _every_dim(_, index, *tensors):
    results = []
    for x in tensors:
        for dim in range(x.ndim):
            split = x.unflatten(dim, (1, -1))
            results += [
                split.flatten(dim + 1, min(dim + 2, x.ndim)),
                x.index_select(dim, index),
                x[(slice(None),) * dim + (slice(1, None, 1 + dim % 2),)],
                x.mean(dim, keepdim=dim % 2 == 0),
                x.cumsum(dim),
            ]
    return results


def _inputs(sizes, ranks):
    index = torch.tensor([1, 0, 1])
    return index, *(torch.randn(sizes[-rank:]) for rank in ranks)


def every_dim(partitioners, resized, tolerance=FLOAT32, ranks=range(1, 6)):
    calls = [_inputs(TRACED, ranks)]
    dims = [torch.export.Dim.DYNAMIC(max=BOUND)] * 5
    shapes = ((None, *(dict(enumerate(dims[:rank])) for rank in ranks)),)
    if resized:
        calls += [_inputs(sizes, ranks) for sizes in [(2, 3, 2, 2, 3), (3, 2, BOUND, 2, BOUND)]]
    return Case(Function(_every_dim), calls, partitioners, shapes if resized else None, tolerance)


def _held(storage, packing, half, resized):
    partitioners = vulkan(
        storage_type_override=STORAGES[storage],
        memory_layout_override=PACKINGS[packing],
        force_fp16=half,
    )
    return every_dim(partitioners, resized, FLOAT16 if half else FLOAT32)


def cases():
    for resized in (False, True):
        sizing = "resized" if resized else "static"
        yield f"dims-kernels-{sizing}", functools.partial(every_dim, [], resized)
        for storage, packing, half in itertools.product(STORAGES, PACKINGS, (False, True)):
            name = f"dims-{storage}-{packing}-{'fp16' if half else 'fp32'}-{sizing}"
            yield name, functools.partial(_held, storage, packing, half, resized)
