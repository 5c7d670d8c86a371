// The one launcher: fills the holes of a GLSL template and appends the launch to a plan.
//
// A template defines `void kernel(uint workgroup)` and follows prelude.glsl. Planning only digests
// what goes into the holes; the text is written when the device has no pipeline for that digest.
// Names and paths must be string literals.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/accessor.h"
#include "kernels/launch.h"

namespace pumice::kernels {

enum class Access : std::uint8_t { Read, Write };

class Shader {
 public:
  // `threads` is the size of a workgroup, and THREADS in the template.
  Shader(Launches& launches, std::string_view path, int threads);
  Shader(const Shader&) = delete;
  Shader& operator=(const Shader&) = delete;

  // A macro. Each distinct value is another shader, so never pass a size.
  void define(std::string_view name, std::int64_t value);
  void define(std::string_view name, std::string text);
  // A macro for the type that holds this dtype's values.
  void define(std::string_view name, DType dtype);

  // Run-time values: a uint, and a Divisor for divide() and peel().
  void size(std::string_view name, std::int64_t value);
  void divisor(std::string_view name, std::int64_t value);

  // Accessors over one body, which share their words.
  void accessors(const Body& body, const Axes& axes, std::vector<Accessor> accessors);

  // A whole scratch buffer, as a uvec2 for element() in memory.glsl.
  void buffer(std::string_view name, BufferId buffer, Access access);

  // `operations` counts arithmetic, in kernels that it bounds. Call this last.
  void launch(std::int64_t workgroups, std::int64_t operations = 0);

 private:
  struct Variant;

  void declare_operand(const Body& body, const Operand& operand, Access access);
  void note_float64(bool used);

  Launches& launches_;
  Launch launch_;
  Words words_;
  std::shared_ptr<Variant> variant_;
  Hasher key_;
};

}  // namespace pumice::kernels
