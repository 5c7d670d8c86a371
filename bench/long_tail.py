"""Padding, resizing, sampling, special functions, losses, complex numbers and FFTs."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from beside_cuda import Case, main, of_shapes

BAR = 2.0

aten = torch.ops.aten
Function = Callable[..., Tensor]
Shape = tuple[int, ...]

case = partial(of_shapes, draw=torch.rand, bar=BAR)


def images(shape: Shape, dtype: torch.dtype) -> Iterator[Case]:
    batch, channels, height, width = shape
    on_image = partial(case, dtype=dtype)
    for mode in ("reflect", "replicate"):
        yield on_image(f"pad {mode}", partial(functional.pad, pad=[3] * 4, mode=mode), shape)
    for mode in ("nearest", "bilinear", "bicubic"):
        double = partial(functional.interpolate, scale_factor=2, mode=mode)
        yield on_image(f"double {mode}", double, shape)
    shrink = partial(functional.interpolate, scale_factor=0.3, mode="bilinear", antialias=True)
    yield on_image("shrink antialiased", shrink, shape)
    yield on_image("pixel_shuffle", partial(functional.pixel_shuffle, upscale_factor=2), shape)
    yield on_image("unfold", partial(functional.unfold, kernel_size=3, stride=2), shape)
    sample = partial(functional.grid_sample, align_corners=False)
    for mode in ("bilinear", "bicubic"):
        grid = (batch, height, width, 2)
        yield on_image(f"grid_sample {mode}", partial(sample, mode=mode), shape, grid)

    half = (batch, channels, height // 2, width // 2)
    yield on_image(
        "nearest backward", lambda x: aten.upsample_nearest2d_backward(x, shape[2:], half), shape
    )
    yield on_image(
        "bilinear backward",
        lambda x: aten.upsample_bilinear2d_backward(x, shape[2:], half, False),
        shape,
    )
    inner = (batch, channels, height - 6, width - 6)
    yield on_image(
        "reflect backward", partial(aten.reflection_pad2d_backward, padding=[3] * 4), shape, inner
    )


def on_complex(function: Function) -> Function:
    return lambda *parts: torch.view_as_real(function(*map(torch.view_as_complex, parts)))


def ctc_loss(log_probs: Tensor) -> Tensor:
    steps, batch, classes = log_probs.shape
    targets = torch.arange(batch * steps // 4, device=log_probs.device) % (classes - 1) + 1
    lengths = torch.full((batch,), steps)
    return functional.ctc_loss(log_probs, targets, lengths, lengths // 4)


def rows(count: int) -> Iterator[Case]:
    shape = (count, 1024)
    yield case("rms_norm", lambda x, w: functional.rms_norm(x, (1024,), w), shape, (1024,))
    for name in ("gammaln", "digamma", "erfinv", "i0", "bessel_j0", "modified_bessel_k0"):
        yield case(name, getattr(torch.special, name), shape)
    yield case("huber_loss", functional.huber_loss, shape, shape)
    yield case("binary_cross_entropy", functional.binary_cross_entropy, shape, shape)
    yield case("ctc_loss", ctc_loss, (min(count, 500), 16, 32))
    yield case("cdist", partial(torch.cdist, p=1), (count // 4, 64), (256, 64))
    yield case("complex mul", on_complex(torch.mul), (*shape, 2), (*shape, 2))
    yield case("complex mm", on_complex(torch.mm), (count // 4, 256, 2), (256, 256, 2))
    for length in (400, 1024, 8192):
        yield case("fft", on_complex(torch.fft.fft), (count * 1024 // length, length, 2))
    yield case("fft2", on_complex(torch.fft.fft2), (count // 16, 128, 128, 2))
    yield case("rfft", lambda x: torch.view_as_real(torch.fft.rfft(x)), shape)
    yield case("irfft", lambda x: torch.fft.irfft(torch.view_as_complex(x)), (count, 513, 2))


def cases(_seed: int) -> Iterator[Case]:
    yield from images((1, 8, 32, 32), torch.float32)
    for dtype in (torch.float32, torch.float16):
        yield from images((4, 128, 128, 128), dtype)
    for count in (16, 8192):
        yield from rows(count)


if __name__ == "__main__":
    main(cases)
