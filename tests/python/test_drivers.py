"""What Pumice does about particular drivers, with this one posing as them."""

import pytest
import torch

from archives import save
from faulty_driver import Driver

pytestmark = pytest.mark.once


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
    ("fault", "winner"), [("slow", "matmul/registers"), ("others_slow", "matmul/cooperative")]
)
def test_matrices_are_used_only_if_they_are_quicker(driver, tmp_path, fault, winner):
    if "cooperative_matrices" not in driver.features():
        pytest.skip("this device has no matrices")
    layer = torch.nn.Linear(32, 32, bias=False).half()
    model = save(tmp_path / "m.pt2", layer, (torch.randn(32, 32).half(),))
    driver.pose_as("intel")
    # The second process keeps to the first one's outcome, though the times have changed.
    for each in (fault, {"slow": "others_slow", "others_slow": "slow"}[fault]):
        driver.spoil(each, "cooperative_matrices")
        assert [launch["kernel"] for launch in driver.ask("inspect", model)["launches"]] == [winner]
