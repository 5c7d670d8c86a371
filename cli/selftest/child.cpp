#include "child.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/json/parse.hpp>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace pumice::cli {
namespace {

void must(bool ok) {
  if (ok) return;
  fail(Fault::Runtime, "cannot start a process: {}", std::generic_category().message(errno));
}

std::string fate(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGALRM) return "gave no answer in time";
  return fmt::format("crashed: {}", strsignal(WTERMSIG(status)));
}

// No exception may unwind into the parent's code, and no exit handler of the parent's may run.
[[noreturn]] void serve(int pipe, const std::function<void(const Child::Send&)>& work) noexcept {
  dup2(STDERR_FILENO, STDOUT_FILENO);  // some drivers print
  std::FILE* const out = fdopen(pipe, "w");
  work([out](const json::object& message) {
    std::fputs(json_text(message).c_str(), out);
    std::fflush(out);
  });
  _exit(0);
}

}  // namespace

Child::Child(const std::function<void(const Send&)>& work) {
  std::array<int, 2> ends{};
  must(pipe(ends.data()) == 0);
  pid_ = fork();
  must(pid_ >= 0);
  close(ends[pid_ == 0 ? 0 : 1]);
  if (pid_ == 0) serve(ends[1], work);
  pipe_ = ends[0];
}

Child::~Child() {
  if (pid_ != 0) end();
  close(pipe_);
}

int Child::end() {
  int status = 0;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

void Child::set_deadline(std::chrono::seconds patience) {
  std::signal(SIGALRM, SIG_DFL);
  alarm(patience.count());
}

std::expected<json::object, std::string> Child::receive() {
  while (!unread_.contains('\n')) {
    std::array<char, 4096> bytes{};
    const ssize_t count = read(pipe_, bytes.data(), bytes.size());
    if (count <= 0) return std::unexpected(fate(end()));
    unread_.append(bytes.data(), count);
  }
  const std::size_t length = unread_.find('\n') + 1;
  json::value message = json::parse(std::string_view(unread_).substr(0, length));
  unread_.erase(0, length);
  return std::move(message.as_object());
}

}  // namespace pumice::cli
