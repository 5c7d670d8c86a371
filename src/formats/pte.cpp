#include "formats/pte.h"

#include <fmt/ranges.h>

#include <set>

#include "base/error.h"
#include "formats/pte_data.h"
#include "formats/pte_delegate.h"
#include "formats/pte_method.h"

namespace pumice::formats::pte {
namespace {

constexpr int kMarkAt = 4;
constexpr int kMethods = 1;  // a field of the program

void check_ops(const ModelFile& file) {
  std::set<std::string_view> lacking;
  for (const Method& method : file.methods) {
    for (const runtime::Instruction& instruction : method.program.instructions) {
      if (!runtime::is_supported(instruction.op)) lacking.insert(instruction.op);
    }
  }
  check(lacking.empty(), Fault::Unsupported, "these ops are not supported: {}",
        fmt::to_string(fmt::join(lacking, ", ")));
}

}  // namespace

bool is_executorch(Bytes bytes) {
  return flat::has_mark(bytes, kMarkAt, "ET") || flat::has_mark(bytes, kMarkAt, "FT");
}

ModelFile read(const MappedFile& file, const std::filesystem::path& path) {
  check(!flat::has_mark(file.bytes(), kMarkAt, "FT"), Fault::Value,
        "the file holds only weights. Load the .pte that goes with it");
  check(flat::has_mark(file.bytes(), kMarkAt, "ET12"), Fault::Unsupported,
        "the file's version is not ET12, the only one that Pumice reads");
  flat::Budget budget;
  const flat::Table program = flat::Table::root(file.bytes(), budget);
  Data data(file, program, path, budget);
  ModelFile model;
  for (const flat::Table& method : program.tables(kMethods).all()) {
    model.methods.push_back(read_method(method, data, budget, model.storages));
  }
  check(!model.methods.empty(), Fault::Value, "the file has no methods");
  check_ops(model);
  return model;
}

ModelFile read_delegate(Bytes blob, const NamedData& named_data) {
  flat::Budget budget;
  ModelFile model;
  model.methods.push_back(Delegate(blob, named_data, budget).by_itself(model.storages));
  check_ops(model);
  return model;
}

}  // namespace pumice::formats::pte
