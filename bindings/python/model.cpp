#include "model.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "formats/model.h"
#include "formats/pt2.h"
#include "formats/pt2_graph.h"
#include "gpu/interrupt.h"
#include "without_gil.h"

namespace pumice::python {
namespace {

namespace nb = nanobind;
using formats::Model;
using formats::Port;
using formats::Tree;
using Array = nb::ndarray<nb::ro, nb::device::cpu>;

nb::dlpack::dtype to_dlpack(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = dtype == DType::Bool       ? Bool
                    : dtype == DType::UInt8    ? UInt
                    : dtype == DType::BFloat16 ? Bfloat
                    : is_floating(dtype)       ? Float
                                               : Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

nb::object to_python(const Tree::Literal& literal) {
  if (const auto* text = std::get_if<std::string>(&literal)) return nb::cast(*text);
  const auto* number = std::get_if<Scalar>(&literal);
  if (number == nullptr) return nb::none();
  if (number->dtype() == DType::Float64) return nb::cast(number->to_double());
  return number->dtype() == DType::Bool ? nb::cast(number->to_int() != 0)
                                        : nb::cast(number->to_int());
}

// Tuples, lists and dicts, with ports and constants for leaves.
nb::object to_python(const Tree& tree, const std::vector<Port>& ports) {
  if (tree.kind == Tree::Kind::Port) return nb::cast(ports[tree.port], nb::rv_policy::copy);
  if (tree.kind == Tree::Kind::Constant) return to_python(tree.constant);
  if (tree.kind == Tree::Kind::Dict) {
    nb::dict dict;
    for (const Tree& child : tree.children) dict[to_python(child.key)] = to_python(child, ports);
    return dict;
  }
  nb::list list;
  for (const Tree& child : tree.children) list.append(to_python(child, ports));
  return tree.kind == Tree::Kind::List ? nb::object(list) : nb::tuple(list);
}

template <class Framework>
nb::object to_python(formats::HostArray& array) {
  const nb::capsule owner(array.data.get(),
                          [](void* data) noexcept { delete[] static_cast<std::byte*>(data); });
  std::byte* data = array.data.release();
  const std::vector<std::size_t> sizes(array.sizes.begin(), array.sizes.end());
  return nb::cast(nb::ndarray<Framework>(data, sizes.size(), sizes.data(), owner, nullptr,
                                         to_dlpack(array.dtype)));
}

// Each input is an array or a tensor of its port's dtype, and whether it may be written.
nb::list run(const Model& model, const std::vector<std::pair<Array, bool>>& inputs,
             bool as_tensors) {
  model.interface().check_count(inputs.size());
  std::vector<formats::HostTensor> tensors;
  for (const auto& [array, is_writable] : inputs) {
    const Port& port = model.inputs()[tensors.size()];
    check(array.dtype() == to_dlpack(port.dtype), Fault::Type, "input '{}': expected dtype {}",
          port.name, port.dtype);
    tensors.push_back({port.dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                       Strides(array.stride_ptr(), array.stride_ptr() + array.ndim()), array.data(),
                       is_writable});
  }
  std::vector<formats::HostArray> outputs;
  {
    const WithoutGil released;
    outputs = model.run(tensors);
  }
  nb::list results;
  for (formats::HostArray& output : outputs) {
    results.append(as_tensors ? to_python<nb::pytorch>(output) : to_python<nb::numpy>(output));
  }
  return results;
}

nb::list shape(const Port& port) {
  nb::list sizes;
  for (const formats::SizeRule& rule : port.sizes) {
    sizes.append(rule.is_fixed ? nb::cast(*rule.example) : nb::cast(rule.text()));
  }
  return sizes;
}

PyObject* exception_for(Fault fault) {
  switch (fault) {
    case Fault::Index:
      return PyExc_IndexError;
    case Fault::Value:
      return PyExc_ValueError;
    case Fault::Type:
      return PyExc_TypeError;
    case Fault::NotImplemented:
    case Fault::Unsupported:
      return PyExc_NotImplementedError;
    case Fault::OutOfMemory:
      return PyExc_MemoryError;
    case Fault::Runtime:
    case Fault::Device:
      break;
  }
  return PyExc_RuntimeError;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const gpu::Interrupted&) {
    return;  // a signal handler has raised its own exception
  } catch (const Error& error) {
    // The message may quote a damaged file, which need not be UTF-8.
    PyErr_Format(exception_for(error.fault()), "%s", error.what());
  }
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_ro("is_written", &Port::is_written)
      .def_prop_ro("dtype", [](const Port& port) { return format_as(port.dtype); })
      .def_prop_ro("shape", &shape)
      .def_prop_ro(
          "order",
          [](const Port& port) { return std::vector(port.order.begin(), port.order.end()); })
      .def_prop_ro("is_number", [](const Port& port) { return port.number.has_value(); })
      .def("__repr__", [](const Port& port) { return port.name + ": " + port.type_text(); });

  nb::class_<Model>(module, "Model")
      .def(
          "__init__",
          [](Model* self, const std::filesystem::path& path, int device) {
            new (self) Model(Model::load(path, gpu::Device::get(device)));
          },
          nb::call_guard<WithoutGil>())
      .def_prop_ro("methods", &Model::methods)
      .def("method", &Model::method)
      .def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro(
          "arguments",
          [](const Model& self) { return to_python(self.interface().arguments, self.inputs()); })
      .def_prop_ro(
          "result",
          [](const Model& self) { return to_python(self.interface().result, self.outputs()); })
      .def_prop_ro("device", [](const Model& self) { return self.device().index(); })
      .def_prop_ro("ops", &Model::ops)
      .def_prop_ro("weight_bytes", &Model::weight_bytes)
      .def("run", &run);

  module.def("is_supported_target", [](std::string_view target) {
    return runtime::is_supported(formats::pt2::op_name(target));
  });
  module.def("lacking_ops", [](const std::filesystem::path& path) {
    const std::set<std::string> ops = formats::pt2::lacking_ops(formats::Archive(path));
    return std::vector(ops.begin(), ops.end());
  });
}

}  // namespace pumice::python
