// Runs a function in a process of its own, which a driver may crash or hang.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <expected>
#include <functional>
#include <string>

#include "../json_text.h"

namespace pumice::cli {

class Child {
 public:
  using Send = std::function<void(const json::object&)>;

  // The caller must not have started Vulkan, or any thread.
  explicit Child(const std::function<void(const Send&)>& work);
  Child(const Child&) = delete;
  // Kills it if it still runs.
  ~Child();

  // For the child: ends it after this long, unless it calls this again.
  static void set_deadline(std::chrono::seconds patience);

  // The next message, or else what became of the process.
  std::expected<json::object, std::string> receive();

 private:
  // Kills it, and returns its status.
  int end();

  pid_t pid_ = 0;
  int pipe_ = -1;
  std::string unread_;
};

}  // namespace pumice::cli
