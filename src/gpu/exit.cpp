#include "gpu/exit.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/system.h"
#include "gpu/fork.h"
#include "gpu/submitter.h"

namespace pumice::gpu {
namespace {

// Never destroyed, since other threads run on while static objects go.
auto* const gate = new std::shared_mutex;
auto* const listing = new std::mutex;
auto* const submitters = new std::vector<Submitter*>;

std::atomic<std::thread::id> exiting_thread;

void finish_all() {
  if (is_forked()) return;
  exiting_thread = std::this_thread::get_id();
  const std::scoped_lock lock(*gate, *listing);
  for (Submitter* submitter : *submitters) submitter->stop();
}

// An exit handler alone is too late: drivers register more of their own as they compile, and those
// run first. The thread that calls exit() destroys its thread-locals before any handler, and it is
// nearly always the main thread, which also loaded this library.
struct ThreadEnd {
  bool is_main = is_main_thread();

  ~ThreadEnd() {
    if (is_main) finish_all();
  }
};

[[maybe_unused]] const ThreadEnd& loader_end = []() -> const ThreadEnd& {
  thread_local const ThreadEnd end;
  return end;
}();

}  // namespace

void finish_at_exit(Submitter& submitter) {
  const std::scoped_lock lock(*listing);
  submitters->push_back(&submitter);
  std::atexit(finish_all);
}

void check_not_exiting() {
  const std::thread::id exiting = exiting_thread;
  check(exiting == std::thread::id() || exiting == std::this_thread::get_id(), Fault::Device,
        "the GPU cannot be used while another thread ends the process");
}

std::shared_lock<std::shared_mutex> hold_off_exit() {
  std::shared_lock lock(*gate);
  check_not_exiting();
  return lock;
}

}  // namespace pumice::gpu
