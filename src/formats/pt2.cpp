#include "formats/pt2.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "formats/host_tensor.h"
#include "formats/limits.h"
#include "formats/pt2_graph.h"
#include "formats/pt2_interface.h"
#include "formats/pt2_schema.h"

namespace pumice::formats::pt2 {
namespace {

using runtime::Ref;
using runtime::Term;

constexpr std::int64_t kSchemaMajor = 8;

// The folder that holds everything. It has the name that the file had when it was saved, and
// zipping it again may add or drop a level.
std::string find_root(const Archive& archive) {
  for (const std::string_view name : archive.names()) {
    const std::size_t start = name.rfind('/') + 1;
    if (name.substr(start) == "archive_format") return std::string(name.substr(0, start));
  }
  fail(Fault::Value,
       "the archive lacks archive_format, so torch.export.save did not write it, "
       "or did so before torch 2.8");
}

Ints read_ints(const Json& list) {
  Ints values;
  for (const Json& item : list.items()) values.push_back(item["as_int"].integer());
  return values;
}

void check_within(const Weight& weight, std::uint64_t bytes) {
  const Layout& layout = weight.layout;
  check_sizes(layout.sizes);
  check(layout.strides.size() == layout.sizes.size(), Fault::Value,
        "its sizes {} and strides {} differ in number", layout.sizes, layout.strides);
  const auto is_sane = [](std::int64_t value) { return 0 <= value && value <= kMostElements; };
  bool fits = is_sane(layout.offset) && std::ranges::all_of(layout.strides, is_sane);
  if (fits && layout.numel() == 0) return;
  // Counts down what the storage has after the first element, so that nothing can overflow.
  std::int64_t room = std::min<std::uint64_t>(bytes / size_of(weight.dtype), kMostElements);
  fits = fits && (room -= layout.offset + 1) >= 0;
  for (std::int64_t dim = 0; fits && dim < layout.rank(); ++dim) {
    const std::int64_t steps = layout.sizes[dim] - 1;
    fits = steps == 0 || layout.strides[dim] <= room / steps;
    if (fits) room -= steps * layout.strides[dim];
  }
  check(fits, Fault::Value,
        "{} of sizes {}, strides {} and offset {} lies outside the {} bytes of {}", weight.dtype,
        layout.sizes, layout.strides, layout.offset, bytes, weight.storage);
}

// A folder of raw storages, and the table of the tensors that lie in them.
class Payloads {
 public:
  Payloads(const Archive& archive, const std::string& root, std::string_view kind)
      : archive_(archive),
        folder_(fmt::format("{}data/{}/", root, kind)),
        name_(fmt::format("{}model_{}_config.json", folder_, kind)),
        table_(archive.text(name_, kMostJsonBytes), name_) {}

  std::optional<Weight> find(std::string_view name) const {
    const std::optional<Json> entry = table_.root()["config"].find(name);
    if (!entry) return std::nullopt;
    check(!(*entry)["use_pickle"].boolean(), Fault::Unsupported,
          "it is pickled, as tensor subclasses are, and Pumice never unpickles. Export the model "
          "with plain tensors");
    const Json meta = (*entry)["tensor_meta"];
    check_strided(meta["layout"]);
    Weight weight{read_dtype(meta["dtype"]),
                  {read_ints(meta["sizes"]), read_ints(meta["strides"]),
                   meta["storage_offset"]["as_int"].integer()},
                  folder_ + std::string((*entry)["path_name"].string())};
    check_within(weight, archive_.size(weight.storage));
    // Nothing has bounded the strides of an empty one by its sizes.
    if (weight.layout.numel() == 0) weight.layout = Layout::contiguous(weight.layout.sizes);
    return weight;
  }

 private:
  const Archive& archive_;
  std::string folder_;
  std::string name_;
  JsonDocument table_;
};

// Pairs each input or output of the graph with what the signature says of it.
struct Role {
  Json spec;
  Json value;
};

std::vector<Role> read_roles(const Json& specs, const Json& values) {
  const std::vector<Json> all_specs = specs.items();
  const std::vector<Json> all_values = values.items();
  check(all_specs.size() == all_values.size(), Fault::Value, "there are {} {} for {} {}",
        all_specs.size(), specs.key(), all_values.size(), values.key());
  std::vector<Role> roles;
  roles.reserve(all_specs.size());
  for (std::size_t i = 0; i < all_specs.size(); ++i) {
    roles.push_back({all_specs[i].chosen(), all_values[i].chosen()});
  }
  return roles;
}

bool is_users(const Role& role) {
  const std::string_view kind = role.spec.key();
  return kind == "user_input" || kind == "constant_input" || kind == "user_output";
}

std::vector<Json> users_values(const std::vector<Role>& roles) {
  std::vector<Json> values;
  for (const Role& role : roles) {
    if (is_users(role)) values.push_back(role.value);
  }
  return values;
}

class Reader {
 public:
  Reader(const Archive& archive, const std::string& root, const Json& program)
      : weights_(archive, root, "weights"), constants_(archive, root, "constants") {
    const Json graph = program["graph_module"]["graph"];
    const Json signature = program["graph_module"]["signature"];
    const std::vector<Role> inputs = read_roles(signature["input_specs"], graph["inputs"]);
    const std::vector<Role> outputs = read_roles(signature["output_specs"], graph["outputs"]);
    method_.interface = read_interface(program, users_values(inputs), users_values(outputs));

    for (const Json& value : users_values(inputs)) {
      if (const auto name = read_name(value)) add_input(*name, false);
    }
    for (const Role& input : inputs) {
      if (!is_users(input)) add_weight(input.spec);
    }
    const std::vector<Term> results = GraphReader(method_.program).read(graph, scope_);
    check(results.size() == outputs.size(), Fault::Value, "an output of the graph is a list");
    for (std::size_t i = 0; i < outputs.size(); ++i) add_output(outputs[i], results[i]);
  }

  Method finish() && { return std::move(method_); }

 private:
  Term add_input(std::string_view name, bool is_weight) {
    const Ref ref{static_cast<int>(method_.program.inputs.size())};
    method_.program.inputs.push_back({std::string(name), is_weight});
    return scope_[name] = {ref};
  }

  void add_weight(const Json& spec) {
    const std::string_view kind = spec.key();
    check(kind == "parameter" || kind == "buffer" || kind == "tensor_constant", Fault::Unsupported,
          "an input of the kind {} is not supported", kind);
    const std::string_view name = spec[fmt::format("{}_name", kind)].string();
    try {
      // A buffer that is not in the state dict lies with the constants.
      std::optional<Weight> weight = weights_.find(name);
      if (!weight) weight = constants_.find(name);
      check(weight.has_value(), Fault::Value, "the archive lacks it");
      method_.weights.push_back(*std::move(weight));
    } catch (const Error& error) {
      fail(error.fault(), "{} '{}': {}", kind, name, error.what());
    }
    state_[name] = add_input(spec["arg"]["name"].string(), true);
  }

  // A functional graph returns what it would have written, and the signature says where to.
  void add_output(const Role& output, const Term& term) {
    if (is_users(output)) {
      if (read_name(output.value)) method_.program.outputs.push_back({term});
      return;
    }
    const std::string_view kind = output.spec.key();
    check(kind.ends_with("_mutation"), Fault::Unsupported,
          "an output of the kind {} is not supported", kind);
    const std::string_view owner = kind.substr(0, kind.rfind('_'));
    const std::string_view name = output.spec[fmt::format("{}_name", owner)].string();
    const Scope& targets = owner == "user_input" ? scope_ : state_;
    check(targets.contains(name), Fault::Value, "the graph writes '{}', which it lacks", name);
    method_.program.instructions.push_back({"copy_", {targets.at(name), term}});
  }

  Payloads weights_;
  Payloads constants_;
  Scope scope_;  // the graph's inputs
  Scope state_;  // the weights, by their names in the module
  Method method_{"forward"};
};

JsonDocument read_program(const Archive& archive) {
  const std::string root = find_root(archive);
  check(!archive.contains(root + "byteorder") || archive.text(root + "byteorder", 16) == "little",
        Fault::Unsupported, "the model was saved on a big-endian machine");
  return {archive.text(root + "models/model.json", kMostJsonBytes), "model.json"};
}

}  // namespace

std::set<std::string> lacking_ops(const Archive& archive) {
  return lacking_ops(read_program(archive).root()["graph_module"]["graph"]);
}

ModelFile read(const Archive& archive) {
  const JsonDocument document = read_program(archive);
  const Json program = document.root();
  const Json version = program["schema_version"];
  check(version["major"].integer() == kSchemaMajor, Fault::Unsupported,
        "the model has schema version {}.{}, and Pumice reads {}.x", version["major"].integer(),
        version["minor"].integer(), kSchemaMajor);
  const std::set<std::string> lacking = lacking_ops(program["graph_module"]["graph"]);
  check(lacking.empty(), Fault::Unsupported,
        "these ops are not supported: {}. pumice.export decomposes those that it can",
        fmt::to_string(fmt::join(lacking, ", ")));
  ModelFile file;
  file.methods.push_back(Reader(archive, find_root(archive), program).finish());
  for (const Weight& weight : file.methods[0].weights) {
    file.storages[weight.storage] = {
        archive.size(weight.storage),
        [&archive, name = weight.storage](const Sink& sink) { archive.read(name, sink); }};
  }
  return file;
}

}  // namespace pumice::formats::pt2
