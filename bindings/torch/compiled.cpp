#include "compiled.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/MemoryFormat.h>
#include <torch/csrc/autograd/python_variable.h>

#include "arguments.h"
#include "errors.h"
#include "formats/model.h"
#include "runtime/executable.h"
#include "runtime/overlap.h"
#include "tensor.h"

namespace pumice::aten {
namespace {

namespace nb = nanobind;
using Mailbox = gpu::Stream::Mailbox;
using runtime::Outcome;
using runtime::Ref;
using runtime::Term;

// nanobind knows nothing of PyTorch's exception types.
template <class Body>
decltype(auto) raising_in_python(const Body& body) {
  try {
    return translate_errors(body);
  } catch (const c10::Error&) {
    torch::translate_exception_to_python(std::current_exception());
    throw nb::python_error();
  } catch (const python_error&) {
    throw nb::python_error();
  }
}

template <class Class, class Result, class... Parameters>
auto raising(Result (Class::*method)(Parameters...)) {
  return [method](Class& self, Parameters... values) {
    return raising_in_python([&] { return (self.*method)(values...); });
  };
}

Scalar to_number(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (std::int64_t whole = 0; nb::try_cast(value, whole)) return whole;
  fail(Fault::Unsupported, "a program cannot take {}", nb::repr(value).c_str());
}

Term to_term(nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none()) return {};
  if (nb::isinstance<Ref>(value)) return {nb::cast<Ref>(value)};
  if (nb::isinstance<nb::str>(value)) return {nb::cast<std::string>(value)};
  if (THPDtype_Check(object)) {
    const c10::ScalarType type = reinterpret_cast<THPDtype*>(object)->scalar_type;
    return {Scalar(static_cast<int>(supported_dtype(type)))};
  }
  if (THPMemoryFormat_Check(object)) {
    return {Scalar(static_cast<int>(reinterpret_cast<THPMemoryFormat*>(object)->memory_format))};
  }
  if (PyList_Check(object) == 0 && PyTuple_Check(object) == 0) return {to_number(value)};
  std::vector<Term> list;
  for (const nb::handle element : value) list.push_back(to_term(element));
  return {std::move(list)};
}

runtime::Instruction to_instruction(nb::handle source) {
  runtime::Instruction instruction{nb::cast<std::string>(source.attr("op"))};
  for (const nb::handle value : source.attr("positional")) {
    instruction.positional.push_back(to_term(value));
  }
  for (const auto [name, value] : nb::cast<nb::dict>(source.attr("named"))) {
    instruction.named.emplace_back(nb::cast<std::string>(name), to_term(value));
  }
  for (const nb::handle ref : source.attr("results")) {
    instruction.results.push_back(nb::cast<Ref>(ref));
  }
  return instruction;
}

runtime::Program::Output to_output(nb::handle source) {
  runtime::Program::Output output{
      .term = to_term(source.attr("term")),
      .keeps_strides = nb::cast<bool>(source.attr("keeps_strides")),
      .takes_any_order = nb::cast<bool>(source.attr("takes_any_order"))};
  if (const nb::object order = source.attr("order"); !order.is_none()) {
    Dims& dims = output.order.emplace();
    for (const nb::handle dim : order) dims.push_back(nb::cast<std::int64_t>(dim));
  }
  return output;
}

// From its twin in pumice/_compile_program.py.
runtime::Program to_program(nb::handle source) {
  runtime::Program program;
  for (const nb::handle input : source.attr("inputs")) {
    program.inputs.push_back(
        {nb::cast<std::string>(input.attr("name")), nb::cast<bool>(input.attr("is_weight"))});
  }
  for (const nb::handle instruction : source.attr("instructions")) {
    program.instructions.push_back(to_instruction(instruction));
  }
  for (const nb::handle output : source.attr("outputs")) {
    program.outputs.push_back(to_output(output));
  }
  program.tunes = nb::cast<bool>(source.attr("tunes"));
  program.default_float = supported_dtype(c10::get_default_dtype_as_scalartype());
  return program;
}

class Compiled {
 public:
  Compiled(int device, const runtime::Program& program)
      : device_(device),
        executable_(std::make_shared<runtime::Executable>(open_device(device), program)),
        run_(std::bind_front(&runtime::Executable::run, executable_)) {}

  explicit Compiled(const formats::Model& model)
      : device_(model.device().index()), run_(std::bind_front(&formats::Model::queue, &model)) {}

  nb::list call(const nb::args& arguments) {
    const std::vector<runtime::Input> inputs = to_inputs(arguments);
    Outcome outcome;
    {
      const nb::gil_scoped_release unlocked;
      outcome = run_(inputs);
    }
    std::vector<c10::Storage> storages;
    storages.reserve(outcome.buffers.size());
    for (gpu::BufferPtr& buffer : outcome.buffers) {
      storages.push_back(adopt_storage(device_, std::move(buffer)));
    }
    nb::list results;
    for (const Outcome::Output& output : outcome.outputs) {
      results.append(to_python(output, arguments, storages));
    }
    return results;
  }

  // Also sends the first output to a mailbox, in the same submit.
  nb::list post(Mailbox& mailbox, const nb::args& arguments) {
    const gpu::Stream::Hold one_submit(open_device(device_).stream());
    nb::list results = call(arguments);
    const nb::object first = results[0];
    check(THPVariable_Check(first.ptr()), Fault::Type, "only a tensor can be posted");
    mailbox.post(span_of(THPVariable_Unpack(first.ptr())));
    return results;
  }

  void prepare(const nb::args& arguments) {
    const std::vector<runtime::Input> inputs = to_inputs(arguments);
    const nb::gil_scoped_release unlocked;
    executable().prepare(inputs);
  }

  nb::list profile(const nb::args& arguments) {
    nb::list rows;
    for (const auto& launch : executable().report(to_inputs(arguments), true).launches) {
      rows.append(nb::make_tuple(launch.kernel, launch.ops, launch.bytes, launch.duration_us));
    }
    return rows;
  }

  nb::list images(const nb::args& arguments) {
    nb::list rows;
    for (const auto& image : executable().report(to_inputs(arguments), false).images) {
      rows.append(nb::make_tuple(image.role, std::vector(image.sizes.begin(), image.sizes.end())));
    }
    return rows;
  }

 private:
  runtime::Executable& executable() const {
    check(executable_ != nullptr, "a loaded model can only be called");
    return *executable_;
  }

  std::vector<runtime::Input> to_inputs(const nb::args& arguments) const {
    std::vector<runtime::Input> inputs;
    inputs.reserve(arguments.size());
    for (const nb::handle argument : arguments) add_input(argument, inputs);
    return inputs;
  }

  void add_input(nb::handle argument, std::vector<runtime::Input>& inputs) const {
    if (!THPVariable_Check(argument.ptr())) {
      inputs.emplace_back(to_number(argument));
      return;
    }
    const at::Tensor& tensor = THPVariable_Unpack(argument.ptr());
    const DType dtype = supported_dtype(tensor.scalar_type());
    if (tensor.is_cpu() && tensor.dim() == 0) {
      inputs.emplace_back(runtime::HostScalar{read_scalar(tensor), dtype});
      return;
    }
    check(tensor.device() == torch_device(device_) && !tensor.is_neg() && !tensor._is_zerotensor(),
          Fault::Unsupported, "a program takes only plain tensors on its own device");
    auto& input = std::get<runtime::Tensor>(inputs.emplace_back());
    input.dtype = dtype;
    input.sizes.assign(tensor.sizes().begin(), tensor.sizes().end());
    input.strides.assign(tensor.strides().begin(), tensor.strides().end());
    input.data = span_of(tensor);
  }

  static nb::object to_python(const Outcome::Output& output, const nb::args& arguments,
                              const std::vector<c10::Storage>& storages) {
    if (const auto* number = std::get_if<Scalar>(&output)) {
      if (number->dtype() == DType::Bool) return nb::bool_(number->to_int() != 0);
      if (number->dtype() == DType::Float64) return nb::float_(number->to_double());
      return nb::int_(number->to_int());
    }
    const auto* view = std::get_if<Outcome::View>(&output);
    if (view == nullptr) return nb::none();
    const at::Tensor* input =
        view->of_input ? &THPVariable_Unpack(arguments[view->index].ptr()) : nullptr;
    const Layout& layout = view->layout;
    return nb::steal(THPVariable_Wrap(
        make_tensor(input != nullptr ? input->storage() : storages[view->index],
                    to_scalar_type(view->dtype), as_ref(layout.sizes), as_ref(layout.strides),
                    layout.offset + (input != nullptr ? input->storage_offset() : 0))));
  }

  int device_;
  std::shared_ptr<runtime::Executable> executable_;
  std::function<Outcome(std::span<const runtime::Input>)> run_;
};

// Whether one of the arguments at the ascending positions `written` shares memory with another.
bool writes_overlap(const nb::tuple& arguments, const std::vector<int>& written) {
  std::vector<runtime::Extent> extents;
  for (int i = 0; std::cmp_less(i, arguments.size()); ++i) {
    if (!THPVariable_Check(arguments[i].ptr())) continue;
    const at::Tensor& tensor = THPVariable_Unpack(arguments[i].ptr());
    if (!tensor.is_privateuseone() || tensor.key_set().has_any(c10::python_ks)) continue;
    extents.push_back({i, span_of(tensor), std::ranges::binary_search(written, i)});
  }
  return !runtime::find_overlaps(std::move(extents)).empty();
}

}  // namespace

void bind_compiled(nb::module_& module) {
  nb::set_leak_warnings(false);  // dynamo keeps compiled code past the interpreter's end
  module.def("is_supported", &runtime::is_supported);
  module.def("writes_overlap", &writes_overlap);
  nb::class_<Ref>(module, "Ref").def(nb::init<int>());
  nb::class_<Compiled>(module, "Compiled")
      .def("__init__",
           [](Compiled* self, int device, nb::handle program) {
             raising_in_python([&] { new (self) Compiled(device, to_program(program)); });
           })
      .def(nb::init<const formats::Model&>(), nb::keep_alive<1, 2>())
      .def("__call__", raising(&Compiled::call))
      .def("post", raising(&Compiled::post))
      .def("prepare", raising(&Compiled::prepare))
      .def("profile", raising(&Compiled::profile))
      .def("images", raising(&Compiled::images));
  nb::class_<Mailbox>(module, "Mailbox")
      .def("__init__",
           [](Mailbox* self, int device, std::uint64_t bytes) {
             raising_in_python([&] { new (self) Mailbox(open_device(device).stream(), bytes); });
           })
      .def("collect", [](Mailbox& self) {
        const std::span<const std::byte> bytes = raising_in_python([&] {
          const nb::gil_scoped_release unlocked;
          return self.collect();
        });
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace pumice::aten
