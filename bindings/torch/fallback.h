// Runs on the CPU what the device cannot.
#pragma once

#include <string_view>
#include <vector>

namespace c10 {
class OperatorHandle;
struct IValue;
}  // namespace c10

namespace pumice::aten {

// Takes the operator's arguments from the stack and leaves its results, as a boxed kernel does.
// `reason` completes "aten::x runs on the CPU: ...".
void run_on_cpu(const c10::OperatorHandle& op, std::vector<c10::IValue>* stack,
                std::string_view reason);

// Counts a fallback and warns of it, once for each operator. Raises under PUMICE_STRICT=1.
void report_fallback(std::string_view op, std::string_view reason);

// Sends every operator that has no kernel to the CPU.
void register_fallback();

}  // namespace pumice::aten
