#include <miniz.h>

#include <algorithm>
#include <boost/json.hpp>
#include <map>

#include "mutate.h"
#include "ops/registry.h"

namespace pumice::fuzz {
namespace {

namespace json = boost::json;
using Entries = std::map<std::string, std::string>;

Entries unzipped(std::string_view file) {
  Entries entries;
  mz_zip_archive zip{};
  mz_zip_reader_init_mem(&zip, file.data(), file.size(), 0);
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip); ++i) {
    mz_zip_archive_file_stat stat;
    if (mz_zip_reader_file_stat(&zip, i, &stat) == 0 || stat.m_uncomp_size > 1 << 20) continue;
    std::string& data = entries[stat.m_filename] = std::string(stat.m_uncomp_size, '\0');
    mz_zip_reader_extract_to_mem(&zip, i, data.data(), data.size(), 0);
  }
  mz_zip_end(&zip);
  return entries;
}

std::string zipped(const Entries& entries, int level) {
  mz_zip_archive zip{};
  mz_zip_writer_init_heap(&zip, 0, 0);
  // A fixed time keeps a seeded run the same.
  MZ_TIME_T time = 1 << 30;
  for (const auto& [name, data] : entries) {
    mz_zip_writer_add_mem_ex_v2(&zip, name.c_str(), data.data(), data.size(), nullptr, 0, level, 0,
                                0, &time, nullptr, 0, nullptr, 0);
  }
  void* data = nullptr;
  std::size_t size = 0;
  mz_zip_writer_finalize_heap_archive(&zip, &data, &size);
  std::string file(static_cast<const char*>(data), size);
  mz_free(data);
  mz_zip_end(&zip);
  return file;
}

// Every value within another, or only those that have this key.
void collect(json::value& value, std::string_view key, std::vector<json::value*>& found) {
  if (json::array* list = value.if_array()) {
    for (json::value& item : *list) {
      if (key.empty()) found.push_back(&item);
      collect(item, key, found);
    }
  } else if (json::object* object = value.if_object()) {
    for (json::key_value_pair& member : *object) {
      if (key.empty() || member.key() == key) found.push_back(&member.value());
      collect(member.value(), key, found);
    }
  }
}

std::vector<json::value*> within(json::value& value, std::string_view key = {}) {
  std::vector<json::value*> found;
  collect(value, key, found);
  return found;
}

json::value tagged(std::string_view tag, const json::value& value) {
  return json::object{{tag, value}};
}

// A part that is missing throws, which ends the mutation.
class Mutator {
 public:
  explicit Mutator(Chance& chance) : chance_(chance) {}

  // Changes a value with no regard to its meaning.
  void spoil(json::value& document) {
    json::value& value = *one_of(within(document));
    if (value.is_int64()) {
      value = chance_.integer();
    } else if (value.is_double()) {
      value = real();
    } else if (value.is_bool()) {
      value = !value.get_bool();
    } else if (value.is_string()) {
      spoil_text(value.get_string());
    } else if (json::array* list = value.if_array(); list != nullptr && !list->empty()) {
      const json::value item = chance_.among(*list);
      const auto place = list->begin() + chance_.below(list->size());
      chance_.one_in(2) ? list->erase(place) : list->insert(place, item);
    } else {
      value = json::value(*one_of(within(document)));
    }
  }

  void change_graph(json::value& program) {
    json::value& graph = program.at("graph_module").at("graph");
    json::array& nodes = graph.at("nodes").as_array();
    const std::size_t position = chance_.below(std::max(nodes.size(), 1UZ));
    json::value& node = nodes.at(position);
    names_.clear();
    add_names(graph.at("inputs"));
    for (std::size_t i = 0; i < position; ++i) add_names(nodes[i].at("outputs"));
    switch (chance_.below(12)) {
      case 0:
        return resize_everywhere(graph);
      case 1:
        return change_dtypes(graph);
      case 2:
      case 3:
        return reshape_input(graph.at("tensor_values"));
      case 4:
        return put_op_before(nodes, position, view_op());
      case 5:
        return put_op_before(nodes, position, any_op());
      case 6:
        node.at("target") = target_of(any_op());
        return;
      case 7:
        *one_of(within(node, "arg")) = argument(chance_.among(kTypes));
        return;
      default:
        return change_numbers(node);
    }
  }

 private:
  static constexpr std::array<std::string_view, 10> kTypes{
      "Tensor", "Tensor", "Tensor[]", "int", "int[]", "float", "bool", "str", "ScalarType", "None"};
  static constexpr std::array kDtypes{1, 2, 3, 4, 5, 6, 7, 8, 12, 13};

  template <class T>
  T one_of(const std::vector<T>& list) {
    return list.at(chance_.below(std::max(list.size(), 1UZ)));
  }

  json::value real() {
    static constexpr std::array kReals{0.0, -1.0, 0.5, 1.0, 2.5, 1e-30, 1e9, 1e18, 1e300};
    static constexpr std::array kNames{"NaN", "Infinity", "-Infinity"};
    return chance_.one_in(4) ? json::value(chance_.among(kNames)) : chance_.among(kReals);
  }

  void spoil_text(json::string& text) {
    const std::size_t at = chance_.below(text.size() + 1);
    const std::string piece(text.subview(chance_.below(text.size() + 1), chance_.below(40)));
    text.replace(at, chance_.below(3),
                 chance_.one_in(3)   ? std::string(kPlanted)
                 : chance_.one_in(2) ? std::to_string(chance_.integer())
                                     : piece);
  }

  void add_names(json::value& values) {
    for (const json::value* name : within(values, "name")) names_.push_back(*name);
  }

  json::value argument(std::string_view type) {
    if (type == "None" || (type.ends_with('?') && chance_.one_in(2)))
      return tagged("as_none", true);
    const auto tensor = [&] { return tagged("name", one_of(names_)); };
    if (type.contains('[')) {
      json::array list(chance_.one_in(2) ? 2 : chance_.below(5));
      const bool has_tensors = type.starts_with("Tensor");
      for (json::value& item : list) item = has_tensors ? tensor() : chance_.integer();
      return tagged(has_tensors ? "as_tensors" : "as_ints", list);
    }
    if (type.starts_with("Tensor")) return tagged("as_tensor", tensor());
    if (type.starts_with("ScalarType")) return tagged("as_scalar_type", chance_.among(kDtypes));
    if (type.starts_with("bool")) return tagged("as_bool", chance_.one_in(2));
    if (type.starts_with("str")) return tagged("as_string", json::value(kPlanted));
    if (type.starts_with("float")) return tagged("as_float", real());
    return tagged("as_int", chance_.integer());
  }

  void change_numbers(json::value& node) {
    std::vector<json::value*> numbers;
    for (json::value* argument : within(node, "arg")) {
      std::ranges::copy_if(within(*argument), std::back_inserter(numbers), &json::value::is_number);
    }
    if (numbers.empty() || chance_.one_in(4)) return spoil(node.at("inputs"));
    // Overflow often takes two large numbers.
    const std::int64_t value = chance_.integer();
    do {
      json::value& number = *chance_.among(numbers);
      number = number.is_double() ? real() : value;
    } while (chance_.one_in(2));
  }

  // A size that changes everywhere at once still fits, and reaches other kernels.
  void resize_everywhere(json::value& graph) {
    const json::value old = *one_of(within(*one_of(within(graph, "sizes")), "as_int"));
    const std::int64_t size = chance_.integer() & INT64_MAX;
    for (const std::string_view key : {"sizes", "as_ints"}) {
      for (json::value* list : within(graph, key)) {
        for (json::value* number : within(*list)) {
          if (*number == old) *number = size;
        }
      }
    }
  }

  void change_dtypes(json::value& graph) {
    const std::vector<json::value*> dtypes = within(graph, "dtype");
    json::value& chosen = *one_of(dtypes);
    const json::value old = std::exchange(chosen, chance_.among(kDtypes));
    if (chance_.one_in(3)) return;
    for (json::value* dtype : dtypes) {
      if (*dtype == old) *dtype = chosen;
    }
  }

  // Its strides only tell the order of its dims.
  void reshape_input(json::value& tensors) {
    json::value& tensor = tensors.at(one_of(names_).as_string());
    json::array& sizes = tensor.at("sizes").as_array();
    const json::value size = tagged("as_int", chance_.integer() & INT64_MAX);
    const auto place = sizes.begin() + chance_.below(sizes.size() + 1);
    if (place == sizes.end()) {
      sizes.insert(sizes.begin(), size);
    } else if (chance_.one_in(4)) {
      sizes.erase(place);
    } else {
      *place = size;
    }
    if (chance_.one_in(12)) sizes.clear();
    tensor.at("strides").as_array().resize(sizes.size(), size);
  }

  const ops::Operator& any_op() {
    const auto& all = ops::registry().operators();
    return std::next(all.begin(), static_cast<std::int64_t>(chance_.below(all.size())))->second;
  }

  const ops::Operator& view_op() {
    const ops::Operator* op = &any_op();
    while (!op->returns_view) op = &any_op();
    return *op;
  }

  // Of the op, or of its in-place form.
  json::value target_of(const ops::Operator& op) {
    std::string name = op.schema.full_name;
    if (chance_.one_in(8)) name.insert(op.schema.name.size(), "_");
    return json::value("torch.ops.aten." + name);
  }

  // Replaces a tensor that a node reads with an op of it, whose arguments suit its schema.
  void put_op_before(json::array& nodes, std::size_t position, const ops::Operator& op) {
    json::value& tensor = *one_of(within(nodes[position].at("inputs"), "as_tensor"));
    json::array inputs;
    for (const auto& [type, name, default_text] : op.schema.parameters) {
      if (default_text && chance_.one_in(2)) continue;
      const bool is_self = inputs.empty() && type.starts_with("Tensor") && !type.contains('[');
      inputs.push_back(
          {{"name", name}, {"arg", is_self ? tagged("as_tensor", tensor) : argument(type)}});
    }
    tensor = tagged("name", json::value(fmt::format("{}{}", kPlanted, nodes.size())));
    const json::array outputs(1, tagged("as_tensor", tensor));
    nodes.insert(nodes.begin() + position,
                 json::object{{"target", target_of(op)}, {"inputs", inputs}, {"outputs", outputs}});
  }

  Chance& chance_;
  std::vector<json::value> names_;  // of the tensors that the chosen node may read
};

}  // namespace

std::optional<std::string> mutate_archive(std::string_view file, Chance& chance) {
  Entries entries = unzipped(file);
  const std::string_view name = chance.one_in(16) ? "weights_config.json" : "model.json";
  const auto entry =
      std::ranges::find_if(entries, [&](auto& x) { return x.first.ends_with(name); });
  if (entry == entries.end()) return std::nullopt;
  try {
    json::value document = json::parse(entry->second, {}, {.max_depth = 256});
    Mutator mutator(chance);
    name == "model.json" && !chance.one_in(8) ? mutator.change_graph(document)
                                              : mutator.spoil(document);
    entry->second = json::serialize(document);
  } catch (const std::exception&) {
    return std::nullopt;
  }
  return zipped(entries, chance.one_in(32) ? MZ_BEST_SPEED : MZ_NO_COMPRESSION);
}

}  // namespace pumice::fuzz
