#include "gpu/compiler.h"

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>
#include <glslang/build_info.h>

#include <cstdlib>
#include <glslang/SPIRV/spirv.hpp11>
#include <set>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/hash.h"
#include "base/shader_files.h"

namespace pumice::gpu {
namespace {

constexpr const char* kPreamble = "#extension GL_GOOGLE_include_directive : require\n";
// What the log calls the shader's own text.
constexpr const char* kMainFile = "<source>";

class Includer final : public glslang::TShader::Includer {
 public:
  IncludeResult* includeLocal(const char* path, const char*, std::size_t) override {
    try {
      const std::string_view text = shader_file(path);
      return new IncludeResult(path, text.data(), text.size(), nullptr);
    } catch (const Error&) {
      return nullptr;  // glslang reports it, with the line
    }
  }

  void releaseInclude(IncludeResult* result) override { delete result; }
};

// Removes and returns what comes before the first `end`, or everything.
std::string_view take_until(std::string_view& text, char end) {
  const std::string_view head = text.substr(0, text.find(end));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

bool skip(std::string_view& text, std::string_view prefix) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

void digest_with_includes(std::string_view text, std::set<std::string_view>& seen, Hasher& hasher) {
  hasher << text;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    if (!skip(line, "#") || !skip(line, "include") || !skip(line, "\"")) continue;
    const std::string_view path = take_until(line, '"');
    if (seen.insert(path).second) digest_with_includes(shader_file(path), seen, hasher);
  }
}

// Follows each "ERROR: file:line: ..." of the log with that line.
[[noreturn]] void fail_to_compile(const ShaderSource& source, std::string_view log) {
  std::string report;
  while (!log.empty()) {
    std::string_view entry = take_until(log, '\n');
    if (!entry.empty()) report += fmt::format("\n{}", entry);
    if (!skip(entry, "ERROR: ")) continue;
    const std::string_view file = take_until(entry, ':');
    if (file != kMainFile && !file.ends_with(".glsl")) continue;
    std::string_view text = file == kMainFile ? source.text : shader_file(file);
    const long number = std::strtol(std::string(entry).c_str(), nullptr, 10);
    for (long line = 1; line < number; ++line) take_until(text, '\n');
    report += fmt::format("\n  | {}", take_until(text, '\n'));
  }
  fail(Fault::Runtime, "shader {} does not compile:{}", source.name, report);
}

}  // namespace

std::vector<std::uint32_t> compile(const ShaderSource& source) {
  [[maybe_unused]] static const bool started = glslang::InitializeProcess();
  constexpr auto kRules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);

  glslang::TShader shader(EShLangCompute);
  const char* const text = source.text.c_str();
  shader.setStringsWithLengthsAndNames(&text, nullptr, &kMainFile, 1);
  shader.setPreamble(kPreamble);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_2);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_5);
  Includer includer;
  if (!shader.parse(GetDefaultResources(), 460, false, kRules, includer)) {
    fail_to_compile(source, shader.getInfoLog());
  }

  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(kRules)) fail_to_compile(source, program.getInfoLog());
  std::vector<std::uint32_t> spirv;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), spirv);
  return spirv;
}

std::uint64_t compilation_digest(const ShaderSource& source) {
  Hasher hasher;
  hasher << GLSLANG_VERSION_MAJOR << GLSLANG_VERSION_MINOR << GLSLANG_VERSION_PATCH << kPreamble;
  std::set<std::string_view> seen;
  digest_with_includes(source.text, seen, hasher);
  return hasher.digest();
}

void add_macro(ShaderSource& source, std::string_view name) {
  const std::size_t line_end = source.text.find('\n', source.text.find("#version"));
  source.text.insert(line_end, fmt::format("\n#define {}", name));
}

std::uint32_t workgroup_width(std::span<const std::uint32_t> spirv) {
  constexpr std::size_t kHeaderWords = 5;
  for (std::size_t at = kHeaderWords; at < spirv.size(); at += spirv[at] >> spv::WordCountShift) {
    if (spv::Op{spirv[at] & spv::OpCodeMask} == spv::Op::OpExecutionMode &&
        spv::ExecutionMode{spirv[at + 2]} == spv::ExecutionMode::LocalSize) {
      return spirv[at + 3];
    }
  }
  return 1;
}

}  // namespace pumice::gpu
