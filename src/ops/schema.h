// An ATen operator's schema, parsed.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::ops {

struct Schema {
  struct Parameter {
    std::string type;  // such as "Tensor(a!)" or "int[2]?"
    std::string name;
    std::optional<std::string> default_text;
  };

  // Such as "mean.dim(Tensor self, int[1]? dim, bool keepdim=False) -> Tensor".
  explicit Schema(std::string_view source);

  std::string text;
  std::string name;       // "mean"
  std::string full_name;  // "mean.dim"
  std::vector<Parameter> parameters;
};

}  // namespace pumice::ops
