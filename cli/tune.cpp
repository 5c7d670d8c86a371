// pumice tune
#include <fmt/format.h>

#include "commands.h"
#include "device.h"
#include "inputs.h"
#include "json_text.h"
#include "progress.h"
#include "text.h"
#include "timing.h"

namespace pumice::cli {
namespace {

double median_time(const Options& options, bool tunes) {
  const formats::Model model = with_progress(
      "Loading", [&] { return load_model(options, open_device(options.device), tunes); });
  const Inputs inputs = read_or_make_up_inputs(model, options);
  const auto views = inputs.views();
  with_progress(tunes ? "Tuning" : "First call", [&] { model.run(views); });
  return quantile(time_calls(model, views, options), 0.5);
}

}  // namespace

void tune(const Options& options) {
  const double before = median_time(options, false);
  const double after = median_time(options, true);
  if (options.json) return print_json(json::object{{"before_us", before}, {"after_us", after}});
  fmt::print("A call took {}, and now takes {}.\n", time_text(before), time_text(after));
}

}  // namespace pumice::cli
