// Releases the GIL for a scope, in a way that lets a daemon thread outlive the interpreter.
#pragma once

#include <Python.h>

#include <chrono>
#include <thread>

namespace pumice::python {

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;

  // Once Python is ending, versions before 3.14 end a thread that asks for the GIL by unwinding its
  // stack, which aborts the process. So the thread stops here instead.
  ~WithoutGil() noexcept(false) {
    struct Trap {
      bool is_set = true;
      ~Trap() {
        while (is_set) std::this_thread::sleep_for(std::chrono::hours(1));
      }
    } trap;
    PyEval_RestoreThread(state_);
    trap.is_set = false;
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace pumice::python
