"""Runs the `pumice` command on a driver that tests/cpp/layer/faulty_driver.cpp makes faulty."""

import json
import os
import subprocess

from layers import BUILD, offer_layer

# The SPIR-V capability by which the layer knows a shader that takes a path.
CAPABILITIES = {"any": 1, "subgroups": 61, "images": 5302, "cooperative_matrices": 6022}
# VkDriverId.
DRIVERS = {"intel": 6, "qualcomm": 8, "arm": 9, "lavapipe": 13, "turnip": 18}


class Driver:
    """With a cache of its own, so that no verdict outlives the test."""

    def __init__(self, folder):
        self.cache = folder / "cache"
        self.variables = offer_layer("faulty_driver", folder) | {
            "PUMICE_CACHE_DIR": str(self.cache),
            "PUMICE_VALIDATE": "0",
        }

    def spoil(self, fault, *paths):
        numbers = " ".join(str(CAPABILITIES[path]) for path in paths)
        self.variables |= {"FAULT": fault, "FAULTY_SHADERS": numbers}

    def pose_as(self, name, version=""):
        self.variables |= {"FAULTY_DRIVER_ID": str(DRIVERS[name]), "FAULTY_VERSION": str(version)}

    def call(self, *arguments, code=0, **variables):
        done = subprocess.run(
            [BUILD / "cli/pumice", *arguments],
            env=os.environ | self.variables | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def ask(self, *arguments, **options):
        return json.loads(self.call(*arguments, "--json", **options).stdout)

    def features(self, **variables):
        return set(self.ask("devices", **variables)["devices"][0]["features"])
