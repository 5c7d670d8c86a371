"""The operators that only files hold, since eager mode takes them apart."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pumice
from archives import save


def assert_loads(model, folder, *inputs):
    actual = pumice.load(save(folder / "model.pt2", model, inputs))(*inputs)
    torch.testing.assert_close(actual, model(*inputs), rtol=1e-5, atol=1e-5)


def test_layers(tmp_path):
    def layers(x, weight):
        return (
            F.pad(F.pad(x, (2, -1, 1, 3), "circular"), (1, 2, 0, 1), "reflect"),
            F.interpolate(x, scale_factor=1.5, mode="bilinear"),
            F.rms_norm(F.instance_norm(F.prelu(x, weight), weight=weight), (5,)),
            F.cosine_similarity(F.selu(x), F.logsigmoid(x)),
            torch._weight_norm(x, weight[0], -1).tile(2, 1).var(1),
            torch.diff(x, 2, -2, prepend=x[..., :1, :]),
            torch.diff(x > 0),
            torch.outer(weight, weight) + torch.meshgrid(weight, weight, indexing="xy")[0],
        )

    assert_loads(layers, tmp_path, torch.randn(2, 3, 4, 5), torch.randn(3))


def test_einsum(tmp_path):
    def contractions(a, b):
        return (
            torch.einsum("bij,bjk->kbi", a, b),
            torch.einsum("...ii", a),
            torch.einsum("...j, kjl, kmm -> l...", a, b, a),
            torch.einsum("bij,bjk->ik", a[:1], b),
        )

    assert_loads(contractions, tmp_path, torch.randn(2, 3, 3), torch.randn(2, 3, 4))


@pytest.mark.filterwarnings("ignore:LSTM with projections", "ignore:The tensor attributes")
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2),
        lambda: nn.GRU(3, 4, bias=False, batch_first=True),
    ],
)
def test_recurrent_layers(make, tmp_path):
    assert_loads(make().eval(), tmp_path, torch.randn(3, 2, 3))
