#include "diagnosis.h"

namespace pumice::cli {
namespace {

bool has_failed(const Round& round, std::size_t check) {
  return round.refusal || !round.results[check].finding.problem.empty();
}

// Starts with every path hidden, and brings back each one with which the checks still pass. A path
// comes after those that it needs, so they are not blamed for its faults.
class Search {
 public:
  Search(const std::string& device, const Checks& checks) : device_(device), checks_(checks) {
    restore(gpu::kFastPaths);
  }

  const gpu::FastPaths& hidden() const { return hidden_; }

  static gpu::FastPaths all() { return {gpu::kFastPaths.begin(), gpu::kFastPaths.end()}; }

 private:
  void restore(std::span<const std::string_view> paths) {
    gpu::FastPaths fewer = hidden_;
    for (const std::string_view path : paths) fewer.erase(std::string(path));
    if (run_round(device_, fewer, checks_, Until::Failure).has_passed()) {
      hidden_ = std::move(fewer);
    } else if (paths.size() > 1) {
      restore(paths.first(paths.size() / 2));
      restore(paths.subspan(paths.size() / 2));
    }
  }

  const std::string& device_;
  const Checks& checks_;
  gpu::FastPaths hidden_ = all();
};

// The checks that failed, but pass with no fast path.
Checks curable(const std::string& device, const Checks& checks, const Round& first) {
  Checks failed;
  for (std::size_t i = 0; i < checks.size(); ++i) {
    if (has_failed(first, i)) failed.push_back(checks[i]);
  }
  const Round plain = run_round(device, Search::all(), failed, Until::End);
  if (plain.refusal) throw Error(*plain.refusal);
  Checks cured;
  for (std::size_t i = 0; i < failed.size(); ++i) {
    if (!has_failed(plain, i)) cured.push_back(failed[i]);
  }
  return cured;
}

}  // namespace

Diagnosis diagnose(const std::string& device, const Checks& checks) {
  Diagnosis diagnosis{run_round(device, {}, checks, Until::End)};
  if (!diagnosis.first.has_passed()) {
    diagnosis.blamed = Search(device, curable(device, checks, diagnosis.first)).hidden();
  }
  // Hiding a path changes other kernels too, so all are checked again.
  diagnosis.last = diagnosis.blamed.empty()
                       ? diagnosis.first
                       : run_round(device, diagnosis.blamed, checks, Until::End);
  if (diagnosis.last.refusal) throw Error(*diagnosis.last.refusal);
  return diagnosis;
}

}  // namespace pumice::cli
