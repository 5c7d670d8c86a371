// The subcommands. Each prints its result on stdout, or throws.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace pumice::cli {

// The command line. A subcommand reads the fields that it has options for.
struct Options {
  bool json = false;
  std::string device;
  std::filesystem::path model;
  std::string method;
  std::vector<std::string> inputs;  // FILE or NAME=FILE
  std::vector<std::string> shapes;  // NAME=1,3,224,224
  std::vector<std::string> checks;  // the starts of their names
  std::uint32_t seed = 0;
  std::filesystem::path output;
  std::filesystem::path trace;
  double warmup_seconds = 1;
  double seconds = 1;
  std::size_t top = 20;
};

void devices(const Options& options);
void inspect(const Options& options);
void run(const Options& options);
void bench(const Options& options);
void tune(const Options& options);
void selftest(const Options& options);

}  // namespace pumice::cli
