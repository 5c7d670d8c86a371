// A program on a device. It plans once for each signature of its inputs, and then replays.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/layout.h"
#include "gpu/device.h"
#include "runtime/program.h"

namespace pumice::runtime {

struct Tensor {
  DType dtype;
  Shape sizes;
  Strides strides;
  gpu::Span data;  // from the first element to the end of the last
};

// A 0-d tensor on the host. Unlike a Scalar, a new value needs no new plan.
struct HostScalar {
  Scalar value;
  DType dtype;
};

using Input = std::variant<Tensor, Scalar, HostScalar>;

struct Outcome {
  // A view of an input, whose offset counts from that input's first element, or of a new buffer.
  struct View {
    DType dtype;
    Layout layout;
    bool of_input;
    int index;
  };
  using Output = std::variant<std::monostate, View, Scalar>;

  std::vector<gpu::BufferPtr> buffers;  // null if empty; no later call writes them
  std::vector<Output> outputs;
};

struct Report {
  struct Launch {
    std::string kernel;            // its template, such as "matmul/tiled"
    std::vector<std::string> ops;  // those fused into it
    std::uint32_t workgroups;
    std::uint64_t bytes;  // read and written
    // On the GPU, from the start of the first launch; zero unless timed.
    double start_us = 0;
    double duration_us = 0;
  };

  // As graph::Image.
  struct Image {
    std::string role;
    std::string op;
    DType dtype;
    Shape sizes;
  };

  std::vector<Launch> launches;
  std::vector<Image> images;
  std::vector<Outcome::Output> outputs;
  std::uint64_t arena_bytes = 0;
  std::uint64_t peak_live_bytes = 0;  // the least that any arena could be
  std::uint64_t folded_bytes = 0;     // of constants computed ahead
};

// Safe to call from many threads at once.
class Executable {
 public:
  // Throws Fault::Unsupported, with the name of every op that is lacking.
  Executable(gpu::Device& device, const Program& program);
  ~Executable();

  // Queues the work and returns, unless a size depends on data. It writes the inputs that the
  // program writes. An op's error names the op.
  Outcome run(std::span<const Input> inputs);

  // Plans for such inputs without running, with the sizes baked into the shaders.
  void prepare(std::span<const Input> inputs);

  // Later plans keep no second copy of any weight. Nor do those made while memory is short.
  void stop_packing();

  // Runs the program, and says what that launched and, if `timed`, how long each launch took.
  Report report(std::span<const Input> inputs, bool timed);

  // Whether the program writes this input, itself or through a view.
  bool writes(int input) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pumice::runtime
