#include "fuzz/child.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/diagnostic.h"
#include "base/text.h"

namespace fusescope::fuzz {
namespace {

/// The limit is on processor time, which a busy machine does not use up. A longer one ends an endless wait.
void restart_timers(unsigned seconds) {
  const itimerval busy = {.it_interval = {}, .it_value = {.tv_sec = seconds, .tv_usec = 0}};
  setitimer(ITIMER_PROF, &busy, nullptr);
  alarm(4 * seconds);
}

}  // namespace

Child::Child(const std::function<void(const Send&)>& work, unsigned patience_seconds)
    : messages_(memfd_create("messages", MFD_CLOEXEC)) {
  std::fflush(nullptr);
  id_ = fork();
  ensure(messages_ >= 0 && id_ >= 0, "the fuzzer can start a process");
  if (id_ != 0) return;
  constexpr rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  restart_timers(patience_seconds);
  try {
    work([&](std::string_view message) {
      const std::string record = cat(message, '\0');
      if (write(messages_, record.data(), record.size()) != std::ssize(record)) _exit(1);
      restart_timers(patience_seconds);
    });
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

Child::~Child() { close(messages_); }

bool Child::has_ended() const {
  siginfo_t info = {};
  return waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

Child::Ending Child::wait() {
  int status = 0;
  waitpid(id_, &status, 0);
  Ending ending;
  if (WIFSIGNALED(status)) {
    const int signal = WTERMSIG(status);
    ending.death = signal == SIGALRM || signal == SIGPROF ? no_end : strsignal(signal);
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) != 0) ending.death = "Uncaught exception";
  std::string text(lseek(messages_, 0, SEEK_END), '\0');
  ensure(pread(messages_, text.data(), text.size(), 0) == std::ssize(text), "a child's messages can be read");
  for (size_t at = 0, end = 0; (end = text.find('\0', at)) != std::string::npos; at = end + 1) {
    ending.messages.push_back(text.substr(at, end - at));
  }
  return ending;
}

}  // namespace fusescope::fuzz
