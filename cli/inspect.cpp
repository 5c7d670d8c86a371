// pumice inspect
#include <fmt/ranges.h>

#include <algorithm>

#include "commands.h"
#include "device.h"
#include "inputs.h"
#include "launches.h"
#include "progress.h"
#include "text.h"

namespace pumice::cli {
namespace {

using formats::Model;
using formats::Port;
using formats::SizeRule;
using runtime::Report;

// A model's plan for one set of inputs.
struct Planned {
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
  Report report;
};

Planned plan(const Model& model, const Options& options) {
  const Progress progress("Planning");
  const Inputs inputs = read_or_make_up_inputs(model, options);
  Planned planned{.report = model.report(inputs.views(), false)};
  model.device().stream().synchronize();
  for (const formats::HostArray& array : inputs.arrays) planned.inputs.push_back(array.sizes);
  for (const runtime::Outcome::Output& output : planned.report.outputs) {
    const auto* view = std::get_if<runtime::Outcome::View>(&output);
    planned.outputs.push_back(view != nullptr ? view->layout.sizes : Shape());
  }
  return planned;
}

std::vector<std::string> conditions(const Model& model) {
  std::vector<std::string> texts;
  for (const auto& condition : model.interface().conditions) {
    texts.push_back(condition.formula.text());
  }
  return texts;
}

json::object to_json(const SizeRule& rule) {
  const auto or_null = [](std::optional<std::int64_t> x) { return x ? json::value(*x) : nullptr; };
  return {{"rule", rule.text()},
          {"fixed", rule.is_fixed},
          {"example", or_null(rule.example)},
          {"least", or_null(rule.least)},
          {"most", or_null(rule.most)}};
}

json::array to_json(const std::vector<Port>& ports, const std::vector<Shape>& shapes) {
  json::array list;
  for (const Port& port : ports) {
    json::array sizes;
    for (const SizeRule& rule : port.sizes) sizes.push_back(to_json(rule));
    json::object entry{{"name", port.name},
                       {"dtype", format_as(port.dtype)},
                       {"sizes", sizes},
                       {"shape", json_list(shapes.at(list.size()))},
                       {"written", port.is_written}};
    if (port.number) entry["number"] = to_json(*port.number);
    list.push_back(std::move(entry));
  }
  return list;
}

json::array to_json(const std::vector<Report::Image>& images) {
  json::array list;
  for (const auto& [role, op, dtype, sizes] : images) {
    list.push_back(json::object{
        {"role", role}, {"op", op}, {"dtype", format_as(dtype)}, {"sizes", json_list(sizes)}});
  }
  return list;
}

json::object to_json(const Model& model, const Planned& planned) {
  const Report& report = planned.report;
  json::array launches;
  for (const Launch& launch : report.launches) launches.push_back(cli::to_json(launch));
  return {{"device", info_of(model.device()).name},
          {"method", model.name()},
          {"methods", json_list(model.methods())},
          {"inputs", to_json(model.inputs(), planned.inputs)},
          {"outputs", to_json(model.outputs(), planned.outputs)},
          {"conditions", json_list(conditions(model))},
          {"ops", json::object(model.ops().begin(), model.ops().end())},
          {"launches", launches},
          {"images", to_json(report.images)},
          {"memory", json::object{{"weight_bytes", model.weight_bytes()},
                                  {"folded_bytes", report.folded_bytes},
                                  {"arena_bytes", report.arena_bytes},
                                  {"peak_live_bytes", report.peak_live_bytes}}}};
}

std::string notes(const Port& port) {
  std::vector<std::string> parts;
  const auto add_range = [&](const SizeRule& rule) {
    if (!rule.least && !rule.most) return;
    parts.push_back(fmt::format("{}{}{}", rule.least ? fmt::format("{} <= ", *rule.least) : "",
                                rule.text(), rule.most ? fmt::format(" <= {}", *rule.most) : ""));
  };
  std::ranges::for_each(port.sizes, add_range);
  if (port.number) {
    parts.emplace_back("a Python number");
    add_range(*port.number);
  }
  if (port.is_written) parts.emplace_back("written in place");
  return fmt::to_string(fmt::join(parts, ", "));
}

void print_interface(const Model& model) {
  if (const std::vector<std::string> names = model.methods(); names.size() > 1) {
    Table methods("Methods", "<<");
    for (const std::string& name : names) methods.add({name, name == model.name() ? "below" : ""});
    methods.print();
  }
  Table inputs("Inputs", "<<<");
  for (const Port& port : model.inputs()) inputs.add({port.name, port.type_text(), notes(port)});
  inputs.print();
  if (const auto texts = conditions(model); !texts.empty()) {
    Table table("Conditions", "<");
    for (const std::string& text : texts) table.add({text});
    table.print();
  }
  Table outputs("Outputs", "<<<");
  for (const Port& port : model.outputs()) outputs.add({port.name, port.type_text(), notes(port)});
  outputs.print();
}

void print_ops(const Model& model) {
  std::vector<std::pair<std::string, int>> ops(model.ops().begin(), model.ops().end());
  std::ranges::sort(ops, {}, [](const auto& op) { return std::pair(-op.second, op.first); });
  int total = 0;
  for (const auto& [name, count] : ops) total += count;
  Table table(fmt::format("Ops: {}", total), "><");
  for (const auto& [name, count] : ops) table.add({fmt::to_string(count), name});
  table.print();
}

void print_images(const std::vector<Report::Image>& images) {
  Table table(fmt::format("Read as images, packed along the last dim: {}", images.size()), "<<<><");
  for (const auto& [role, op, dtype, sizes] : images) {
    table.add({role, fmt::to_string(dtype), fmt::to_string(sizes),
               bytes_text(numel(sizes) * size_of(dtype)), op});
  }
  table.print();
}

void print_plan(const Model& model, const Planned& planned) {
  const Report& report = planned.report;
  Table shapes(fmt::format("Planned on {} for", info_of(model.device()).name), "<<<");
  for (std::size_t i = 0; const Port& port : model.inputs()) {
    shapes.add({"in", port.name, fmt::to_string(planned.inputs.at(i++))});
  }
  for (std::size_t i = 0; const Port& port : model.outputs()) {
    shapes.add({"out", port.name, fmt::to_string(planned.outputs.at(i++))});
  }
  shapes.print();

  Table launches(fmt::format("Launches: {}", report.launches.size()), "><>><");
  if (!report.launches.empty()) launches.add({"#", "kernel", "workgroups", "bytes", "ops"});
  for (int i = 0; const Launch& launch : report.launches) {
    launches.add({fmt::to_string(i++), launch.kernel, fmt::to_string(launch.workgroups),
                  bytes_text(launch.bytes), ops_text(launch)});
  }
  launches.print();
  if (!report.images.empty()) print_images(report.images);

  Table memory("Memory", "<><");
  memory.add({"weights", bytes_text(model.weight_bytes())});
  memory.add({"folded", bytes_text(report.folded_bytes), "computed ahead from the weights"});
  memory.add({"arena", bytes_text(report.arena_bytes), "for values between launches"});
  memory.add({"peak live", bytes_text(report.peak_live_bytes), "the least that an arena could be"});
  memory.print();
}

}  // namespace

void inspect(const Options& options) {
  const auto model =
      with_progress("Loading", [&] { return load_model(options, open_device(options.device)); });
  if (options.json) return print_json(to_json(model, plan(model, options)));
  // Before planning, since the rules help most when it fails.
  print_interface(model);
  print_ops(model);
  print_plan(model, plan(model, options));
}

}  // namespace pumice::cli
