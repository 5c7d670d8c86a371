// libFuzzer's entry points. An input is a whole file, whose first bytes tell its format.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <spanstream>

#include "base/error.h"
#include "base/hash.h"
#include "finding.h"
#include "formats/npy.h"
#include "formats/pt2.h"
#include "formats/pte.h"
#include "graph/bounds.h"
#include "mutate.h"
#include "planning.h"

namespace pumice::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWeights = "model.ptd";

formats::Bytes bytes_of(std::string_view file) { return std::as_bytes(std::span(file)); }

// The readers map their files, so an input goes to disk. run.py fills the working directory with
// a model whose weights lie beside it.
fs::path saved(std::string_view file, const fs::path& path) {
  std::ofstream(path, std::ios::binary) << file;
  return path;
}

void plan_all(formats::ModelFile file, Chance& chance) {
  for (formats::Method& method : file.methods) {
    // This brings folding and packing to files with no weights.
    for (runtime::Program::Input& input : method.program.inputs)
      input.is_weight |= chance.one_in(4);
    const runtime::Script script(method.program, graph::Passes::for_programs());
    std::ranges::for_each(plan_call(file, method, script, chance.among(made_up_gpus()), chance),
                          check_blueprint);
  }
}

// What ExecuTorch's runtime gives a backend: one Vulkan delegate, cut out of its file.
bool is_delegate(std::string_view file) { return file.size() > 8 && file.substr(4, 4) == "VH00"; }

void take(std::string_view file) {
  // Or else the weights of one input would spoil the model of the next.
  fs::remove(kWeights);
  Chance chance(hash_bytes(file.data(), file.size()));
  if (file.starts_with("\x93NUMPY")) {
    std::ispanstream stream(file);
    formats::npy::read(stream);
  } else if (formats::pte::is_executorch(bytes_of(file))) {
    const bool is_weights = file[4] == 'F';
    const fs::path path = saved(file, is_weights ? kWeights : "input.pte").replace_extension("pte");
    const formats::MappedFile mapped(path);
    plan_all(formats::pte::read(mapped, path), chance);
  } else if (is_delegate(file)) {
    const auto no_bytes = [](const std::string&) { return formats::Storage(); };
    plan_all(formats::pte::read_delegate(bytes_of(file), no_bytes), chance);
  } else {
    const formats::Archive archive(saved(file, "input.pt2"));
    plan_all(formats::pt2::read(archive), chance);
  }
}

}  // namespace
}  // namespace pumice::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pumice;
  try {
    fuzz::take({reinterpret_cast<const char*>(data), size});
  } catch (const Error& error) {
    // The graph's own check is the last defence. The op should have refused first, with the cause.
    const std::string_view message = error.what();
    fuzz::expect(!message.contains(graph::kOutOfBounds), "{}", message);
  }
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                    unsigned seed) {
  using namespace pumice;
  fuzz::Chance chance(seed);
  std::optional<std::string> file(std::in_place, reinterpret_cast<const char*>(data), size);
  if (formats::pte::is_executorch(fuzz::bytes_of(*file)) || fuzz::is_delegate(*file)) {
    fuzz::mutate_flatbuffers(*file, chance);
  } else {
    file = fuzz::mutate_archive(*file, chance);
  }
  if (!file || file->size() > most || chance.one_in(16)) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(*file, data);
  return file->size();
}
}
// NOLINTEND(readability-identifier-naming)
