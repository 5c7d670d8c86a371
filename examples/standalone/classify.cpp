// Prints the class that an exported image classifier gives to a plain grey picture.
#include <algorithm>
#include <iostream>
#include <pumice.hpp>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " MODEL.pt2\n";
    return 2;
  }
  const pumice::Model model(argv[1]);
  const std::vector<float> pixels(3 * 224 * 224, 0.5F);
  const pumice::Tensor output = model.run({{pixels.data(), {1, 3, 224, 224}}}).at(0);

  const float* scores = output.elements<float>();
  const float* best = std::max_element(scores, scores + output.numel());
  std::cout << "class " << best - scores << ", score " << *best << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
