"""Writes .pt2 files as a user would, and edits them."""

import json
import zipfile

import torch


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def save(path, model, args, kwargs=None, dynamic_shapes=None, functional=False):
    """With plain torch.export. `model` may be a function."""
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    torch.export.save(program.run_decompositions({}) if functional else program, path)
    return path


def entries(path):
    """By their names below the archive's top folder."""
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def write(path, contents, folder="model/", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(folder + name, data)
    return path


def edited(contents, name, edit):
    """With one JSON entry changed in place by `edit`."""
    document = json.loads(contents[name])
    edit(document)
    return {**contents, name: json.dumps(document)}
