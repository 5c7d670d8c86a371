// What planners produce: dispatches whose addresses and scalars are still open.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "gpu/capabilities.h"
#include "gpu/device.h"
#include "kernels/body.h"

namespace pumice::kernels {

// Stands for the stream's gpu::IndexFault.
inline constexpr BufferId kFaultBuffer = -1;

struct Launch {
  // Two words that take an address when the plan runs.
  struct Address {
    int word;
    BufferId buffer;
    std::uint64_t offset;
    int texel_element = 0;  // if not 0, it is a gpu::image_address for elements of this size
  };
  // One or two words that take a scalar of the call.
  struct Parameter {
    int word;
    int id;
    DType dtype;
  };
  struct Range {
    BufferId buffer;
    std::uint64_t offset;
    std::uint64_t size;
  };

  std::string_view shader;  // the path of the template
  std::uint64_t key;        // equal keys give equal sources
  std::function<gpu::ShaderSource()> source;
  std::array<std::uint32_t, 3> grid;
  std::uint64_t work = 0;    // as in gpu::Dispatch
  int wave = 0;              // launches of one wave may run at once
  bool is_per_call = false;  // in a replayed plan: its words change, so they come from a table
  SmallVector<std::string_view, 4> operators{};  // fused into it

  SmallVector<std::uint32_t, 32> words;
  SmallVector<Address, 4> addresses;
  SmallVector<Parameter, 2> parameters;
  SmallVector<Range, 4> reads;
  SmallVector<Range, 2> writes;
};

class Tuner;

// The launches of a plan, in order, and the buffers that they use.
struct Launches {
  const gpu::Capabilities& capabilities;
  // Whether sizes become constants of the shaders: quicker kernels, but a compile for each shape.
  bool bake_sizes = false;
  bool is_replayed = false;
  Tuner* tuner = nullptr;  // knows which of a planner's candidates is quickest on this device
  std::vector<bool> is_per_call{};  // for the first buffers: whether each replay brings another
  std::vector<std::uint64_t> buffer_bytes{};
  std::vector<Launch> list{};

  BufferId add_buffer(std::uint64_t bytes);

  // A new contiguous array that lives from its first use to its last, with no initial value.
  Operand scratch(DType dtype, const Shape& sizes);
};

}  // namespace pumice::kernels
