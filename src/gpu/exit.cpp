#include "gpu/exit.h"

#include <cstdlib>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "gpu/fork.h"
#include "gpu/submitter.h"

namespace pumice::gpu {
namespace {

std::mutex mutex;
auto* const submitters = new std::vector<Submitter*>;

void finish_all(bool stop) {
  if (is_forked()) return;
  const std::scoped_lock lock(mutex);
  for (Submitter* submitter : *submitters) {
    if (stop) submitter->stop();
    try {
      submitter->wait_for_all();
    } catch (const Error&) {
      continue;  // a lost device has nothing in flight
    }
  }
}

// An exit handler alone is too late: drivers register more of their own as they compile, and those
// run first. The thread that calls exit() destroys its thread-locals before any handler, and it is
// nearly always the one that loaded this library.
struct ThreadEnd {
  ~ThreadEnd() { finish_all(false); }
};

[[maybe_unused]] const ThreadEnd& loader_end = []() -> const ThreadEnd& {
  thread_local const ThreadEnd end;
  return end;
}();

}  // namespace

void finish_at_exit(Submitter& submitter) {
  const std::scoped_lock lock(mutex);
  submitters->push_back(&submitter);
  std::atexit([] { finish_all(true); });
}

}  // namespace pumice::gpu
