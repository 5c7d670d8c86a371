"""The Vulkan layers of tests/cpp/layer, which make a sound driver misbehave."""

import json
import os
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"


def library_of(name):
    return BUILD / f"tests/cpp/lib{name}.so"


def offer_layer(name, folder):
    """Writes its manifest in `folder`. Gives the variables that turn it on in a new process."""
    layer = {
        "name": f"VK_LAYER_PUMICE_{name}",
        "type": "GLOBAL",
        "library_path": str(library_of(name)),
        "api_version": "1.3.0",
        "implementation_version": "1",
        "description": "For Pumice's tests",
    }
    Path(folder, "layer.json").write_text(
        json.dumps({"file_format_version": "1.2.0", "layer": layer})
    )
    folders = filter(None, [str(folder), os.environ.get("VK_ADD_LAYER_PATH")])
    return {"VK_ADD_LAYER_PATH": os.pathsep.join(folders), "VK_INSTANCE_LAYERS": layer["name"]}
