#include "base/system.h"

#ifndef _WIN32
#include <pthread.h>
#include <unistd.h>
#endif

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/settings.h"

namespace pumice {

namespace fs = std::filesystem;

void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

#ifdef _WIN32

void call_after_fork(void (*)()) {}

bool is_main_thread() { return false; }

fs::path user_cache_folder() { return setting("LOCALAPPDATA"); }

#else

void call_after_fork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

#ifdef __APPLE__
bool is_main_thread() { return pthread_main_np() != 0; }
#else
bool is_main_thread() { return gettid() == getpid(); }
#endif

fs::path user_cache_folder() {
  if (fs::path chosen = setting("XDG_CACHE_HOME"); !chosen.empty()) return chosen;
  const fs::path home = setting("HOME");
  return home.empty() ? home : home / ".cache";
}

#endif

}  // namespace pumice
