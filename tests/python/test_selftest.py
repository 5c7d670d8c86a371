"""`pumice selftest`, on this GPU as it is and with faults in its driver."""

import shutil
from pathlib import Path

import pytest
import torch

from faulty_driver import Driver

KERNELS = Path(__file__).parents[2] / "src/kernels"


@pytest.fixture
def driver(tmp_path):
    return Driver(tmp_path)


def needs(driver, *paths):
    if not driver.features().issuperset(paths):
        pytest.skip(f"this device lacks one of {paths}")


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


def test_a_sound_driver_passes_with_every_family_and_gets_its_paths_back(driver):
    if torch.vulkan.get_device_properties().is_software:  # which is slow to compile them
        driver.variables["PUMICE_DISABLE"] = "cooperative_matrices"
    features = driver.features()
    driver.spoil("wrong", "subgroups")
    driver.call("selftest", "matvec/float32")
    driver.spoil("")
    assert driver.ask("selftest", "matvec/float32")["turned_off"] == sorted(
        features & {"subgroups"}
    )

    report = driver.ask("selftest")
    assert set(statuses(report).values()) <= {"passed", "skipped"}
    assert report["turned_off"] == []
    assert driver.features() == features
    families = {name.partition("/")[0] for check in report["checks"] for name in check["kernels"]}
    assert families >= {folder.name for folder in KERNELS.iterdir() if folder.is_dir()}
    assert ("images" in families) == ("images" in report["device"]["features"])


def test_a_wrong_result_turns_off_its_path_and_no_other(driver):
    needs(driver, "cooperative_matrices")
    features = driver.features()
    driver.spoil("wrong", "cooperative_matrices")
    report = driver.ask("selftest", "matmul/deep", "map/int8")
    assert statuses(report) == {"map/int8": "passed", "matmul/deep": "mended"}
    assert "values are wrong" in report["checks"][1]["problem"]
    assert report["turned_off"] == ["cooperative_matrices"]
    assert driver.features() == features - {"cooperative_matrices", "quad_matrices"}

    shutil.rmtree(driver.cache / "selftest")
    assert driver.features() == features


@pytest.mark.slow
def test_two_paths_that_crash_one_check_are_both_found(driver):
    needs(driver, "subgroups")
    driver.spoil("crash", "subgroups", "images")
    text = driver.call("selftest", "matvec/float32").stdout
    assert "crashed: Abort" in text
    assert "0 passed, 0 skipped, 1 mended and 0 failed" in text
    assert "Turned off for this GPU and driver: images, subgroups.\nTo undo that" in text
    assert not driver.features(PUMICE_STORAGE="images") & {"images", "subgroups"}


def test_a_driver_that_hangs_is_given_up_on(driver):
    driver.spoil("hang", "any")
    report = driver.ask("selftest", "search", code=1)
    assert "no answer" in report["checks"][0]["problem"]


def test_a_fault_that_no_path_explains_fails_and_turns_nothing_off(driver):
    driver.spoil("wrong", "any")
    report = driver.ask("selftest", "map/float16", "search", code=1)
    assert statuses(report) == {"map/float16": "failed", "search": "passed"}
    assert report["turned_off"] == []


@pytest.mark.slow
def test_an_outcome_that_cannot_be_kept_is_an_error(driver):
    needs(driver, "subgroups")
    driver.cache.write_text("a file")
    driver.spoil("wrong", "subgroups")
    assert "PUMICE_DISABLE=subgroups" in driver.call("selftest", "matvec/float32", code=1).stderr


def test_bad_arguments(driver):
    assert "matmul/float16" in driver.call("selftest", "matmull", code=2).stderr
    assert "matches no device" in driver.call("selftest", "--device=none such", code=4).stderr
    assert "PUMICE_LIMITS" in driver.call("selftest", code=2, PUMICE_LIMITS="x=1").stderr
