#include "base/system.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include "base/settings.h"

namespace pumice {

namespace fs = std::filesystem;

#ifdef _WIN32

void call_after_fork(void (*)()) {}

fs::path user_cache_folder() { return setting("LOCALAPPDATA"); }

#else

void call_after_fork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

fs::path user_cache_folder() {
  if (fs::path chosen = setting("XDG_CACHE_HOME"); !chosen.empty()) return chosen;
  const fs::path home = setting("HOME");
  return home.empty() ? home : home / ".cache";
}

#endif

}  // namespace pumice
