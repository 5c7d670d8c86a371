"""Checks that libpumice's includes run down its layers, and that it needs no particular system."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"
# Each layer may include those that it names, and all that they may. See docs/architecture.md.
BELOW = {
    "base": [],
    "gpu": ["base"],
    "expr": ["base"],
    "kernels": ["gpu", "expr"],
    "graph": ["kernels"],
    "ops": ["graph"],
    "runtime": ["ops"],
    "formats": ["runtime"],
    "api": ["formats"],
}
# Where each library may be included. Standard C++ has no header with an extension or a slash.
LIBRARIES = {
    "boost/|fmt/|xxhash.h": "",
    "glslang/|vulkan/|vk_mem_alloc.h": "gpu/",
    "libdeflate.h|miniz.h": "formats/",
    "cxxabi.h": "base/old_runtime.cpp",
    ".*": "base/system.cpp",
}


def reach(layer: str) -> set[str]:
    return {layer}.union(*map(reach, BELOW[layer]))


def faults(name: str, text: str) -> Iterator[str]:
    layer = name.partition("/")[0]
    for other in re.findall(r'^#include "(\w+)/', text, re.MULTILINE):
        if other not in reach(layer):
            yield f"src/{name}: {layer} may not include {other}"
    for header in re.findall(r"^#include <(.*[./].*)>", text, re.MULTILINE):
        place = next(place for pattern, place in LIBRARIES.items() if re.match(pattern, header))
        if not name.startswith(place):
            yield f"src/{name}: <{header}> belongs in src/{place}"


if __name__ == "__main__":
    files = (path for path in sorted(SOURCES.glob("*/**/*")) if path.is_file())
    found = [x for f in files for x in faults(f.relative_to(SOURCES).as_posix(), f.read_text())]
    sys.exit("\n".join(found) or None)
