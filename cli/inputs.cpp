#include "inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <ranges>

#include "base/error.h"
#include "bfloat16.h"
#include "device.h"
#include "formats/npy.h"
#include "made_up.h"
#include "text.h"

namespace pumice::cli {
namespace {

namespace fs = std::filesystem;
using formats::HostArray;
using formats::Port;
using formats::SizeRule;

// What the command line says of one input.
struct Slot {
  const Port* port = nullptr;
  std::optional<fs::path> file;
  std::optional<HostArray> array;
  std::optional<Shape> sizes;
  std::optional<std::int64_t> number;  // for a Python int

  bool is_given() const { return file || sizes; }
  bool is_int() const { return port->number && port->dtype == DType::Int64; }
};
using Slots = std::vector<Slot>;

std::string names_of(const Slots& slots) {
  const auto name = [](const Slot& slot) { return slot.port->name; };
  return fmt::to_string(fmt::join(slots | std::views::transform(name), ", "));
}

// The slot that NAME=VALUE names, or null.
Slot* find_named(Slots& slots, std::string_view argument) {
  const auto found = std::ranges::find_if(
      slots, [&](const Slot& slot) { return argument.starts_with(slot.port->name + '='); });
  if (found == slots.end()) return nullptr;
  check(!found->is_given(), Fault::Value, "input '{}' is given twice", found->port->name);
  return &*found;
}

[[noreturn]] void refuse_name(const Slots& slots, std::string_view argument) {
  fail(Fault::Value, "the model has no input '{}': its inputs are {}",
       argument.substr(0, argument.find('=')), names_of(slots));
}

Ints parse_sizes(std::string_view text, std::string_view argument) {
  Ints sizes;
  for (const auto word : std::views::split(text, ',')) {
    const char* last = word.data() + word.size();
    const auto [end, problem] = std::from_chars(word.data(), last, sizes.emplace_back());
    check(problem == std::errc() && end == last, Fault::Value,
          "--shape {}: expected integers with commas between, such as 1,3,224,224", argument);
  }
  return sizes;
}

void assign_shape(Slots& slots, std::string_view argument) {
  check(argument.contains('='), Fault::Value,
        "--shape {}: expected NAME=SIZES, where NAME is one of {}", argument, names_of(slots));
  Slot* slot = find_named(slots, argument);
  if (slot == nullptr) refuse_name(slots, argument);
  slot->sizes = parse_sizes(argument.substr(slot->port->name.size() + 1), argument);
  if (slot->is_int() && slot->sizes->size() == 1) {
    slot->number = slot->sizes->front();
    slot->sizes->clear();
  }
}

// Files with no name go, in order, to the inputs that nothing names.
Slots assign(const formats::Model& model, const Options& options) {
  Slots slots(model.inputs().size());
  for (std::size_t i = 0; Slot& slot : slots) slot.port = &model.inputs()[i++];
  for (const std::string& argument : options.shapes) assign_shape(slots, argument);
  std::vector<fs::path> unnamed;
  for (const std::string& argument : options.inputs) {
    if (Slot* slot = find_named(slots, argument)) {
      slot->file = argument.substr(slot->port->name.size() + 1);
    } else if (argument.find('=') < argument.find('/') && !fs::exists(argument)) {
      refuse_name(slots, argument);
    } else {
      unnamed.emplace_back(argument);
    }
  }
  for (const fs::path& file : unnamed) {
    const auto slot = std::ranges::find_if_not(slots, &Slot::is_given);
    if (slot == slots.end()) {
      model.interface().check_count(options.inputs.size() + options.shapes.size());
    }
    slot->file = file;
  }
  return slots;
}

void read_file(Slot& slot) {
  HostArray array = formats::npy::load(*slot.file);
  const bool narrows = slot.port->dtype == DType::BFloat16 && array.dtype == DType::Float32;
  slot.sizes = array.sizes;
  if (slot.is_int() && array.dtype == DType::Int64 && array.sizes.empty()) {
    slot.number = *reinterpret_cast<const std::int64_t*>(array.data.get());
  }
  slot.array = narrows ? to_bfloat16(array) : std::move(array);
}

// The values of the symbols in size rules, as the inputs that were given fix them.
class Symbols {
 public:
  void learn(const Slot& slot) {
    if (slot.number) learn(*slot.port->number, *slot.number);
    if (!slot.sizes || slot.sizes->size() != slot.port->sizes.size()) return;
    for (std::size_t dim = 0; dim < slot.sizes->size(); ++dim) {
      learn(slot.port->sizes[dim], (*slot.sizes)[dim]);
    }
  }

  std::int64_t value(const SizeRule& rule) const {
    if (const auto known = values_.find(rule.text()); known != values_.end()) return known->second;
    const auto is_known = [&](const std::string& name) { return values_.contains(name); };
    if (rule.formula && std::ranges::all_of(rule.formula->names(), is_known)) {
      std::vector<std::int64_t> values;
      for (const std::string& name : rule.formula->names()) values.push_back(values_.at(name));
      return rule.formula->evaluate(values).to_int();
    }
    check(rule.example.has_value(), Fault::Value, "the model has no example of {}: give --shape",
          rule.text());
    return *rule.example;
  }

 private:
  void learn(const SizeRule& rule, std::int64_t actual) {
    if (rule.formula) values_.emplace(rule.text(), actual);
  }

  std::map<std::string, std::int64_t> values_;  // by the text of a rule
};

void choose_sizes(Slot& slot, const Symbols& symbols) {
  if (!slot.sizes) {
    slot.sizes.emplace();
    for (const SizeRule& rule : slot.port->sizes) slot.sizes->push_back(symbols.value(rule));
  }
  if (slot.is_int() && !slot.number) slot.number = symbols.value(*slot.port->number);
  formats::check_sizes(*slot.sizes);
}

// Runs `step` on each slot, and names the input in its errors.
void for_each(Slots& slots, const auto& step) {
  for (Slot& slot : slots) {
    try {
      step(slot);
    } catch (const Error& error) {
      fail(error.fault(), "input '{}': {}", slot.port->name, error.what());
    }
  }
}

// Sizes may come from the model file, so they are checked before anything is made of them.
void check_before_allocating(const formats::Model& model, Slots& slots) {
  std::vector<formats::Given> given;
  for (const Slot& slot : slots) {
    given.push_back(
        {slot.array ? slot.array->dtype : slot.port->dtype, *slot.sizes, slot.number.value_or(0)});
  }
  model.interface().check_inputs(given);
  const std::uint64_t memory = info_of(model.device()).memory_bytes;
  std::uint64_t total = 0;
  for_each(slots, [&](const Slot& slot) {
    total += numel(*slot.sizes) * size_of(slot.port->dtype);
    check(total <= memory, Fault::OutOfMemory,
          "its shape {} brings the inputs to {}, and the device has {}", *slot.sizes,
          bytes_text(total), bytes_text(memory));
  });
}

Inputs collect(Slots& slots, const Options& options) {
  Inputs inputs{.files = {options.model}};
  for (Slot& slot : slots) {
    inputs.arrays.push_back(std::move(*slot.array));
    if (slot.file) inputs.files.push_back(*slot.file);
  }
  return inputs;
}

}  // namespace

std::vector<formats::HostTensor> Inputs::views() const {
  std::vector<formats::HostTensor> tensors;
  tensors.reserve(arrays.size());
  for (const HostArray& array : arrays) tensors.push_back(array.view());
  return tensors;
}

formats::Model load_model(const Options& options, gpu::Device& device, bool tunes) {
  const formats::Model model = formats::Model::load(options.model, device, tunes);
  return options.method.empty() ? model : model.method(options.method);
}

Inputs read_inputs(const formats::Model& model, const Options& options) {
  Slots slots = assign(model, options);
  model.interface().check_count(options.inputs.size());
  for_each(slots, read_file);
  return collect(slots, options);
}

Inputs read_or_make_up_inputs(const formats::Model& model, const Options& options) {
  Slots slots = assign(model, options);
  Symbols symbols;
  for_each(slots, [&](Slot& slot) {
    if (slot.file) read_file(slot);
    symbols.learn(slot);
  });
  for_each(slots, [&](Slot& slot) { choose_sizes(slot, symbols); });
  check_before_allocating(model, slots);
  std::mt19937 random(options.seed);
  for (Slot& slot : slots) {
    if (slot.array) continue;
    slot.array = slot.number ? filled(DType::Int64, {}, *slot.number)
                             : make_up(*slot.port, *slot.sizes, random);
  }
  return collect(slots, options);
}

}  // namespace pumice::cli
