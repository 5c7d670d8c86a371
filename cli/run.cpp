// pumice run
#include <algorithm>
#include <cctype>
#include <list>
#include <map>

#include "base/error.h"
#include "bfloat16.h"
#include "commands.h"
#include "device.h"
#include "draft.h"
#include "formats/npy.h"
#include "inputs.h"
#include "json_text.h"
#include "progress.h"
#include "text.h"

namespace pumice::cli {
namespace {

namespace fs = std::filesystem;
using formats::HostArray;
using formats::Port;

constexpr std::size_t kLongestStem = 100;

// The model file chooses the name, so it may not lead anywhere, hide, or look like an option.
std::string safe_stem(std::string_view name) {
  std::string stem(name.substr(0, kLongestStem));
  const auto is_unsafe = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; };
  std::ranges::replace_if(stem, is_unsafe, '_');
  return stem.empty() || stem[0] == '.' ? '_' + stem : stem;
}

std::vector<fs::path> output_paths(const std::vector<Port>& outputs, const fs::path& chosen) {
  check(!chosen.empty() && chosen.extension() != ".npz", Fault::Value,
        "-o takes a folder or a .npy file, got '{}'", chosen.string());
  if (chosen.extension() == ".npy" && !fs::is_directory(chosen)) {
    check(outputs.size() == 1, Fault::Value,
          "the model has {} outputs, so -o must name a folder, not {}", outputs.size(),
          chosen.string());
    return {chosen};
  }
  check(!fs::exists(chosen) || fs::is_directory(chosen), Fault::Value,
        "-o takes a folder or a .npy file, and {} is neither", chosen.string());
  std::vector<fs::path> paths;
  std::map<std::string, int> uses;  // in lower case, as some file systems compare names
  for (const Port& port : outputs) {
    const std::string stem = safe_stem(port.name);
    std::string key = stem;
    std::ranges::transform(key, key.begin(), [](unsigned char c) { return std::tolower(c); });
    const int use = ++uses[key];
    paths.push_back(chosen / (use == 1 ? stem + ".npy" : fmt::format("{}-{}.npy", stem, use)));
  }
  return paths;
}

// No file is replaced until all are written.
void write_all(const std::vector<HostArray>& arrays, const std::vector<fs::path>& paths) {
  std::list<Draft> drafts;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    drafts.emplace_back(paths[i]).write(
        [&](std::ostream& out) { formats::npy::write(out, arrays[i]); });
  }
  for (const Draft& draft : drafts) draft.commit();
}

}  // namespace

void run(const Options& options) {
  const auto model =
      with_progress("Loading", [&] { return load_model(options, open_device(options.device)); });
  const std::vector<fs::path> paths = output_paths(model.outputs(), options.output);
  const Inputs inputs = with_progress("Reading", [&] { return read_inputs(model, options); });
  for (const fs::path& path : paths) check_replaceable(path, inputs.files);

  auto results = with_progress("Running", [&] { return model.run(inputs.views()); });
  for (HostArray& result : results) {
    if (result.dtype == DType::BFloat16) result = to_float32(result);
  }
  with_progress("Writing", [&] { write_all(results, paths); });

  json::array list;
  Table table("Outputs", "<<<");
  for (std::size_t i = 0; const HostArray& result : results) {
    const std::string& name = model.outputs()[i].name;
    const std::string file = paths[i++].string();
    list.push_back(json::object{{"name", name},
                                {"dtype", format_as(result.dtype)},
                                {"shape", json_list(result.sizes)},
                                {"file", file}});
    table.add({name, fmt::format("{}{}", result.dtype, result.sizes), file});
  }
  options.json ? print_json(json::object{{"outputs", list}}) : table.print();
}

}  // namespace pumice::cli
