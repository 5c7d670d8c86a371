// All that libpumice asks of the operating system itself. Other files call only standard C and C++,
// and portable libraries.
#pragma once

#include <filesystem>

namespace pumice {

// Has the child of every later fork call `handler`, on systems that can fork.
void call_after_fork(void (*handler)());

// Whether this thread started the process. False where the system does not say.
bool is_main_thread();

// Gives the system the heap's free pages, where the C library would keep them.
void release_free_memory();

// Where this user's programs keep their caches, or an empty path.
std::filesystem::path user_cache_folder();

}  // namespace pumice
