// Undoes what ExecuTorch's export does for a runtime that has neither views nor fusion.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/pte_draft.h"

namespace pumice::formats::pte {

// When the memory of each of a draft's values is last written, through it or an alias.
class Writes {
 public:
  explicit Writes(const Draft& draft);

  // By the instruction at this position, or a later one.
  bool is_written_from(std::int64_t position, Ref ref) const {
    return last_[bases_[ref.id]] >= position;
  }

 private:
  std::vector<int> bases_;          // by Ref
  std::vector<std::int64_t> last_;  // by base
};

// Turns copies back into views, and products back into linear layers and attention. It leaves
// instructions that nothing reads.
void rewrite(Draft& draft);

}  // namespace pumice::formats::pte
