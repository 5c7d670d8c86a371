// Runs a .pte on inputs of ones, and prints its first output. Nothing here knows of Pumice.
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>

#include <cstdio>
#include <vector>

int main(int count, char** arguments) {
  namespace et = executorch::extension;
  if (count != 2) {
    std::fputs("usage: forward MODEL.pte\n", stderr);
    return 2;
  }
  et::Module module(arguments[1]);
  const auto method = module.method_meta("forward");
  if (!method.ok()) return 1;

  std::vector<et::TensorPtr> tensors;
  std::vector<executorch::runtime::EValue> inputs;
  for (std::size_t i = 0; i < method->num_inputs(); ++i) {
    const auto input = method->input_tensor_meta(i);
    if (!input.ok()) return 1;
    tensors.push_back(
        et::ones({input->sizes().begin(), input->sizes().end()}, input->scalar_type()));
    inputs.emplace_back(*tensors.back());
  }

  const auto outputs = module.forward(inputs);
  if (!outputs.ok()) return 1;
  const auto& output = outputs->at(0).toTensor();
  if (output.scalar_type() != executorch::aten::ScalarType::Float) return 1;
  for (ssize_t i = 0; i < output.numel(); ++i) {
    std::printf("%.9g\n", output.const_data_ptr<float>()[i]);
  }
}
