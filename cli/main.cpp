// The `pumice` command: its arguments, its help and its exit codes.
#include <CLI/CLI.hpp>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "commands.h"
#include "text.h"

namespace pumice::cli {
namespace {

enum class Exit : std::uint8_t { Done, Failed, BadInput, Unsupported, NoDevice };

constexpr const char* kExitCodes = R"(Exit codes:
  0  done
  1  failed while running or writing, or failed the selftest
  2  a wrong argument, file or input
  3  the model needs what Pumice or this GPU lacks
  4  no usable device)";

Exit exit_of(Fault fault) {
  switch (fault) {
    case Fault::Index:
    case Fault::Value:
    case Fault::Type:
      return Exit::BadInput;
    case Fault::NotImplemented:
    case Fault::Unsupported:
      return Exit::Unsupported;
    case Fault::Device:
      return Exit::NoDevice;
    default:
      return Exit::Failed;
  }
}

Exit complain(Exit status, std::string_view message) {
  // Only the list of devices keeps its lines: any other message may quote a file.
  const std::string text = status == Exit::NoDevice ? std::string(message) : printable(message);
  std::fflush(stdout);
  std::fputs(fmt::format("pumice: {}\n", text).c_str(), stderr);
  return status;
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "pumice " PUMICE_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->enable_footer_formatting(false);
    add_devices();
    add_inspect();
    add_run();
    add_bench();
    add_tune();
    add_selftest();
    app_.footer(kExitCodes);
  }

  Exit execute(int count, char** arguments) {
    try {
      app_.parse(count, arguments);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return Exit::Done;
    } catch (const CLI::ParseError& error) {
      return complain(Exit::BadInput, fmt::format("{} (see --help)", error.what()));
    }
    if (!app_.get_subcommands().empty()) return Exit::Done;
    std::fputs(app_.help().c_str(), stderr);
    return Exit::BadInput;
  }

 private:
  CLI::App& add(const char* name, void (*action)(const Options&), const char* summary) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.callback([this, action] { action(options_); });
    command.add_flag("--json", options_.json, "Print one JSON object");
    command
        .add_option("--device", options_.device,
                    "An index from `pumice devices`, or part of a name, as in PUMICE_DEVICE")
        ->type_name("DEVICE");
    return command;
  }

  void add_model(CLI::App& command) {
    command
        .add_option("model", options_.model,
                    "A .pt2 file from torch.export, or a .pte from ExecuTorch")
        ->type_name("FILE")
        ->required();
    command.add_option("--method", options_.method, "Which method of a .pte; by default, forward")
        ->type_name("NAME");
    command
        .add_option("inputs", options_.inputs, "A .npy file for each input, in order or by name")
        ->type_name("[NAME=]FILE");
  }

  void add_made_up_inputs(CLI::App& command) {
    command
        .add_option("--shape", options_.shapes,
                    "The sizes of an input that has no file; by default, those it was traced with")
        ->type_name("NAME=1,3,8,8")
        ->allow_extra_args(false);
    command.add_option("--seed", options_.seed, "For the values of inputs that have no file")
        ->capture_default_str();
  }

  void add_seconds(CLI::App& command, const char* name, double& seconds, const char* summary) {
    command.add_option(name, seconds, summary)
        ->type_name("SECONDS")
        ->check([](const std::string& text) {
          const double value = std::strtod(text.c_str(), nullptr);
          return value >= 0 && std::isfinite(value) ? "" : "expected 0 or more, got " + text;
        })
        ->capture_default_str();
  }

  void add_timed_model(CLI::App& command) {
    add_model(command);
    add_made_up_inputs(command);
    add_seconds(command, "--warmup", options_.warmup_seconds, "How long to run before timing");
    add_seconds(command, "--seconds", options_.seconds, "How long to time");
  }

  void add_devices() { add("devices", devices, "List the usable GPUs and their features"); }

  void add_inspect() {
    CLI::App& command =
        add("inspect", inspect, "Show a model's inputs, outputs, ops, launches and memory");
    add_model(command);
    add_made_up_inputs(command);
    command.footer("Example:\n  pumice inspect resnet.pt2 --shape x=8,3,224,224");
  }

  void add_run() {
    CLI::App& command = add("run", run, "Run a model on .npy files");
    add_model(command);
    command
        .add_option("-o,--output", options_.output,
                    "A folder for the outputs, or a .npy file for a model with one")
        ->type_name("PATH")
        ->required();
    command.footer(
        "Examples:\n  pumice run resnet.pt2 image.npy -o logits.npy\n"
        "  pumice run bert.pt2 ids.npy attention_mask=mask.npy -o results");
  }

  void add_bench() {
    CLI::App& command = add("bench", bench, "Time a model, as a whole and by launch");
    add_timed_model(command);
    command.add_option("--top", options_.top, "How many launches the table shows; 0 for all")
        ->capture_default_str();
    command.add_option("--trace", options_.trace, "Write one call's launches for ui.perfetto.dev")
        ->type_name("FILE");
    command.footer("Example:\n  pumice bench resnet.pt2 --shape x=8,3,224,224 --trace trace.json");
  }

  void add_tune() {
    CLI::App& command = add("tune", tune, "Find a model's quickest kernels on this GPU");
    add_timed_model(command);
    command.footer("Example:\n  pumice tune resnet.pt2 --shape x=8,3,224,224");
  }

  void add_selftest() {
    CLI::App& command =
        add("selftest", selftest, "Check this GPU's results, and turn off fast paths that fail");
    command.add_option("checks", options_.checks, "Only the checks whose names start so")
        ->type_name("NAME");
    command.footer("Examples:\n  pumice selftest\n  pumice selftest matmul attention");
  }

  CLI::App app_{"Runs PyTorch's .pt2 and .pte files on any Vulkan GPU.", "pumice"};
  Options options_;
};

Exit execute(int count, char** arguments) {
  try {
    const Exit status = Parser().execute(count, arguments);
    if (std::fflush(stdout) != 0) {
      fail(Fault::Runtime, "cannot write to stdout: {}", std::generic_category().message(errno));
    }
    return status;
  } catch (const Error& error) {
    return complain(exit_of(error.fault()), error.what());
  } catch (const std::bad_alloc&) {
    return complain(Exit::Failed, "the host is out of memory");
  } catch (const std::exception& error) {
    return complain(Exit::Failed, error.what());
  }
}

}  // namespace
}  // namespace pumice::cli

int main(int count, char** arguments) {
  return static_cast<int>(pumice::cli::execute(count, arguments));
}
