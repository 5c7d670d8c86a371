"""Weak GPUs that any device can stand in for, and how CI shares the operator tests among them.

`./dev test --profile NAME` runs the tests under one of them.
"""

import dataclasses
import random
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
KIB, GIB = 1 << 10, 1 << 30
# The newest lavapipe aborts with more than 8 lanes. This one keeps device memory in files.
OLD_LAVAPIPE = {
    "VK_ADD_DRIVER_FILES": str(ROOT / ".env/old-lavapipe/share/vulkan/icd.d"),
    "XDG_RUNTIME_DIR": tempfile.gettempdir(),
}


@dataclasses.dataclass
class Profile:
    hidden: str  # as in PUMICE_DISABLE
    lanes: int  # of lavapipe's subgroups; a real GPU keeps its own
    share: int  # of the operator tests, in CI
    limits: dict[str, int]  # as in PUMICE_LIMITS
    storage: str = "buffers"  # as in PUMICE_STORAGE

    def environment(self):
        return (OLD_LAVAPIPE if self.lanes > 8 else {}) | {
            "PUMICE_DISABLE": self.hidden,
            "PUMICE_LIMITS": ",".join(f"{k}={v}" for k, v in (LEAST | self.limits).items()),
            "PUMICE_STORAGE": self.storage,
            "LP_NATIVE_VECTOR_WIDTH": str(32 * self.lanes),
            # Mesa's cache would hand code for one width to a process of another, which crashes.
            "MESA_SHADER_CACHE_DIR": str(ROOT / f"build/mesa-cache-{self.lanes}"),
        }


# What Vulkan allows, and many drivers give.
LEAST = {"push_words": 32, "workgroups": 65535}

PROFILES = {
    # Nothing above Vulkan 1.2 with buffer device addresses.
    "baseline": Profile("optional", lanes=4, share=2, limits={"allocation_bytes": GIB}),
    # Adreno 610. Its subgroups are wide, and their size cannot be pinned.
    "adreno": Profile(
        "int64,float64,storage8,storage16,subgroups,sparse_binding",
        lanes=4,
        share=2,
        limits={
            "max_threads": 1024,
            "shared_bytes": 16 * KIB,
            "allocation_bytes": GIB,
            "cores": 1,
            "subgroup_size": 64,
            "image_bytes": 64 << 20,
        },
        storage="images",
    ),
    # Mali-G71.
    "mali": Profile(
        "int64,float64,cooperative_matrices,sparse_binding",
        lanes=4,
        share=2,
        limits={"max_threads": 384, "shared_bytes": 32 * KIB, "allocation_bytes": GIB, "cores": 8},
    ),
    # Iris Xe, with 56 subgroups to a workgroup.
    "intel": Profile(
        "float64,cooperative_matrices",
        lanes=16,
        share=1,
        limits={
            "max_threads": 896,
            "shared_bytes": 32 * KIB,
            "allocation_bytes": 2 * GIB,
            "cores": 6,
        },
    ),
    # Radeon RX 7800 XT under AMD's own driver. Lavapipe has matrices with 8 lanes.
    "amd": Profile(
        "unified_memory,quad_matrices,bfloat16",
        lanes=8,
        share=1,
        limits={
            "max_threads": 1024,
            "shared_bytes": 32 * KIB,
            "allocation_bytes": 2 * GIB,
            "cores": 60,
        },
    ),
}


def profile_of(test, seed):
    """The profile whose share holds this test, or None for half of them, to keep CI short.

    Other tests come and go without moving it.
    """
    draw = random.Random(f"{test} {seed}")
    name = draw.choices(list(PROFILES), [profile.share for profile in PROFILES.values()])[0]
    return name if draw.random() < 0.5 else None
