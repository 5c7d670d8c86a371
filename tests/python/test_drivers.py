"""What Pumice does about particular drivers, with this one posing as them."""

import numpy as np
import pytest
import torch
from torch import nn

from archives import save
from faulty_driver import Driver


@pytest.fixture
def driver(tmp_path):
    return Driver(tmp_path)


@pytest.mark.parametrize("name", ["qualcomm", "turnip"])
def test_adreno_reads_images_unless_told_not_to(driver, name):
    driver.pose_as(name)
    assert "images" in driver.features()
    assert "images" not in driver.features(PUMICE_STORAGE="buffers")
    assert "images" not in driver.features(PUMICE_DISABLE="images")


def test_other_gpus_read_images_only_on_request(driver):
    driver.pose_as("arm")
    assert "images" not in driver.features()
    assert "images" in driver.features(PUMICE_STORAGE="images")
    assert "PUMICE_STORAGE" in driver.call("devices", code=2, PUMICE_STORAGE="textures").stderr


@pytest.mark.parametrize(
    ("fault", "winner"),
    [
        ("slow", "matmul/registers"),
        pytest.param("others_slow", "matmul/cooperative", marks=pytest.mark.slow),
    ],
)
def test_matrices_are_used_only_if_they_are_quicker(driver, tmp_path, fault, winner):
    if "cooperative_matrices" not in driver.features():
        pytest.skip("this device has no matrices")
    layer = nn.Linear(32, 32, bias=False).half()
    model = save(tmp_path / "m.pt2", layer, (torch.randn(32, 32).half(),))
    driver.pose_as("intel")
    # The second process keeps to the first one's outcome, though the times have changed.
    for each in (fault, {"slow": "others_slow", "others_slow": "slow"}[fault]):
        driver.spoil(each, "cooperative_matrices")
        assert [launch["kernel"] for launch in driver.ask("inspect", model)["launches"]] == [winner]


@pytest.fixture(scope="module")
def small_net(tmp_path_factory):
    """The arguments that run a model, and what it should give."""
    folder = tmp_path_factory.mktemp("net")
    torch.manual_seed(0)
    layers = [
        nn.Conv2d(6, 6, 3, groups=6),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(54, 5),
        nn.Softmax(1),
    ]
    model, x = nn.Sequential(*layers).requires_grad_(False), torch.randn(1, 6, 5, 5)
    np.save(folder / "x.npy", x)
    return [save(folder / "m.pt2", model, (x,)), folder / "x.npy"], model(x)


def run(driver, small_net, **options):
    result = driver.cache.with_name("y.npy")
    driver.call("run", *small_net[0], "-o", result, **options)
    return torch.from_numpy(np.load(result))


def test_images_staging_and_a_barrier_after_everything_change_no_bit(driver, small_net):
    plain = run(driver, small_net, PUMICE_STORAGE="buffers")
    torch.testing.assert_close(plain, small_net[1])
    assert torch.equal(run(driver, small_net, PUMICE_DISABLE="overlap,unified_memory"), plain)
    driver.pose_as("turnip")
    assert torch.equal(run(driver, small_net), plain)
    roles = {image["role"] for image in driver.ask("inspect", *small_net[0])["images"]}
    assert roles >= {"weight", "activation"}


def test_an_old_lavapipe_that_cuts_a_loop_gives_an_error(driver, small_net):
    if not torch.vulkan.get_device_properties().is_software:
        pytest.skip("a GPU's compiler may trust a loop that the layer has broken")
    driver.pose_as("lavapipe", version=1)
    torch.testing.assert_close(run(driver, small_net), small_net[1])
    driver.spoil("cut", "any")
    assert "65,535 rounds" in driver.call("inspect", *small_net[0], code=1).stderr


def test_limits_only_come_down(driver):
    def threads(limits):
        return driver.ask("devices", PUMICE_LIMITS=limits)["devices"][0]["max_threads"]

    assert threads("max_threads=128") == 128
    assert threads("cores=2, max_threads=99999") == threads("")
    for limits in ("max_threads=127", "max_threads=many", "max_threads"):
        assert "at least 128" in driver.call("devices", code=2, PUMICE_LIMITS=limits).stderr
