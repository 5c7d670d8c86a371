#include "base/stats.h"

namespace pumice {

Stats& stats() {
  static Stats counters;
  return counters;
}

}  // namespace pumice
