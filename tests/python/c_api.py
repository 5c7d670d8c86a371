"""pumice.h, through ctypes."""

import ctypes
from pathlib import Path

OK, BAD_ARGUMENT, BAD_FILE, BAD_INDEX, UNSUPPORTED, OUT_OF_MEMORY, DEVICE_ERROR = range(7)
INT64, FLOAT32 = 5, 8

Sizes = ctypes.POINTER(ctypes.c_int64)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_size_t),
        ("sizes", Sizes),
        ("data", ctypes.c_void_p),
        ("strides", Sizes),
        ("writable", ctypes.c_bool),
    )


class Port(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_size_t),
        ("sizes", Sizes),
        ("example_sizes", Sizes),
    )


def ints(*values):
    return (ctypes.c_int64 * len(values))(*values)


def open_library():
    library = ctypes.CDLL(Path(__file__).resolve().parents[2] / "build/src/libpumice.so")
    library.pumice_last_error.restype = ctypes.c_char_p
    library.pumice_model_inputs.restype = ctypes.POINTER(Port)
    library.pumice_model_outputs.restype = ctypes.POINTER(Port)
    library.pumice_results_tensors.restype = ctypes.POINTER(Tensor)
    return library


def call(function, *arguments):
    """The status, and the handle that comes through the last parameter."""
    handle = ctypes.c_void_p(1)
    status = function(*arguments, ctypes.byref(handle))
    assert (handle.value is not None) == (status == OK)
    return status, handle


def run(api, model, *tensors):
    array = (Tensor * len(tensors))(*tensors)
    return call(api.pumice_model_run, model, array, ctypes.c_size_t(len(tensors)))
