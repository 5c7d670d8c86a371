"""Writes .pt2 files with no tracer, so they may hold calls that PyTorch would refuse."""

import dataclasses
import json

import torch

import archives

# As torch.export numbers them.
DTYPES = {
    **{torch.uint8: 1, torch.int8: 2, torch.int16: 3, torch.int32: 4, torch.int64: 5},
    **{torch.float16: 6, torch.float32: 7, torch.float64: 8, torch.bool: 12, torch.bfloat16: 13},
}
FORMATS = [
    *(torch.contiguous_format, torch.channels_last),
    *(torch.channels_last_3d, torch.preserve_format),
]
STRIDED = 7
POSITIONAL, KEYWORD = 1, 2


@dataclasses.dataclass(frozen=True)
class Name:
    """Of a tensor or a number in the graph."""

    text: str


def _tuple_of(children):
    return {"type": "builtins.tuple", "context": "null", "children_spec": children}


class Draft:
    """Tensors among the arguments become inputs. Only their dtypes and sizes are kept."""

    def __init__(self):
        self.inputs = {}
        self.nodes = []

    def input(self, tensor):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = {
            "dtype": DTYPES[tensor.dtype],
            "sizes": [{"as_int": size} for size in tensor.shape],
            "strides": [{"as_int": stride} for stride in tensor.stride()],
            "layout": STRIDED,
        }
        return Name(name)

    def call(self, op, *args, results=1, **kwargs):
        """`op` is such as "aten.add.Tensor". Gives a Name, or a list unless there is one result."""
        inputs = [{"name": "", "arg": self.argument(x), "kind": POSITIONAL} for x in args]
        inputs += [{"name": k, "arg": self.argument(x), "kind": KEYWORD} for k, x in kwargs.items()]
        names = [Name(f"y{len(self.nodes)}_{i}") for i in range(results)]
        outputs = [self.argument(name) for name in names]
        self.nodes.append({"target": f"torch.ops.{op}", "inputs": inputs, "outputs": outputs})
        return names[0] if results == 1 else names

    def argument(self, value):
        """Raises KeyError for what a file cannot hold."""
        match value:
            case torch.Tensor():
                return self.argument(self.input(value))
            case Name(text):
                return {"as_tensor": {"name": text}}
            case None | torch.device() | torch.layout():
                return {"as_none": True}
            case torch.dtype():
                return {"as_scalar_type": DTYPES[value]}
            case torch.memory_format():
                return {"as_memory_format": FORMATS.index(value) + 1}
            case list() | tuple():
                # Its items are tagged, so this kind of list holds any.
                return {"as_optional_tensors": [self.argument(item) for item in value]}
        return {
            {bool: "as_bool", int: "as_int", float: "as_float", str: "as_string"}[
                type(value)
            ]: value
        }

    def save(self, path, outputs):
        returned = [self.argument(name) for name in outputs]
        taken = [self.argument(Name(name)) for name in self.inputs]
        result = {"dtype": DTYPES[torch.float32], "sizes": [], "strides": [], "layout": STRIDED}
        graph = {
            "inputs": taken,
            "outputs": returned,
            "nodes": self.nodes,
            "tensor_values": {name.text: result for name in outputs} | self.inputs,
        }
        trees = {
            "in_spec": json.dumps([1, _tuple_of([_tuple_of([{}] * len(taken)), _tuple_of([])])]),
            "out_spec": json.dumps([1, _tuple_of([{}] * len(returned))]),
        }
        signature = {
            "input_specs": [{"user_input": {}}] * len(taken),
            "output_specs": [{"user_output": {}}] * len(returned),
        }
        module = {
            "graph": graph,
            "signature": signature,
            "module_call_graph": [{"signature": trees}],
        }
        program = {
            "graph_module": module,
            "range_constraints": {},
            "schema_version": {"major": 8, "minor": 0},
        }
        contents = {"archive_format": "pt2", "models/model.json": json.dumps(program)}
        for kind in ("weights", "constants"):
            contents[f"data/{kind}/model_{kind}_config.json"] = '{"config": {}}'
        return archives.write(path, contents)
