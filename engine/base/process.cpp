#include "base/process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/text.h"

namespace fusescope {
namespace {

using Clock = std::chrono::steady_clock;

/// A stop request is noticed within this time.
constexpr int poll_milliseconds = 20;

std::unexpected<Diagnostic> cannot_run(const std::string& program, std::string_view cause,
                                       std::vector<std::string> notes = {}) {
  return std::unexpected(Diagnostic{.severity = Severity::Unavailable,
                                    .code = "cannot-run",
                                    .message = cat("cannot run `", program, "`: ", cause),
                                    .notes = std::move(notes)});
}

auto deadline_in(double seconds) { return Clock::now() + std::chrono::duration<double>(seconds); }

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

/// A file in memory, positioned at its start; -1 on failure.
int file_of(std::string_view content) {
  const int file = memfd_create("input", MFD_CLOEXEC);
  if (file < 0 || pwrite(file, content.data(), content.size(), 0) == std::ssize(content)) return file;
  close(file);
  return -1;
}

/// Ours, but numbers and messages are spelt the same everywhere.
std::vector<char*> environment_in_c_locale() {
  std::vector<char*> variables = {const_cast<char*>("LC_ALL=C")};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (!text.starts_with("LC_") && !text.starts_with("LANG")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  return variables;
}

}  // namespace

Result<std::unique_ptr<Process>> Process::start(const std::vector<std::string>& command,
                                                const std::string_view* input) {
  if (command.empty()) return cannot_run("", "the command is empty");
  // Unlike a pipe, a socket can be written to after the child's death without raising SIGPIPE.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return cannot_run(command[0], std::strerror(errno));
  }
  constexpr int buffer_bytes = 4 << 20;
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
  std::unique_ptr<Process> process(new Process);
  process->channel_ = ends[0];
  process->errors_ = file_of("");
  const int child_input = input != nullptr ? file_of(*input) : ends[1];

  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = posix_spawn_file_actions_adddup2(&actions, child_input, STDIN_FILENO);
  if (error == 0) error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  if (error == 0) error = posix_spawn_file_actions_adddup2(&actions, process->errors_, STDERR_FILENO);
  pid_t id = -1;
  if (error == 0)
    error = posix_spawnp(&id, arguments[0], &actions, nullptr, arguments.data(),
                         input != nullptr ? environment_in_c_locale().data() : environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (input != nullptr) close(child_input);
  if (error != 0) return cannot_run(command[0], std::strerror(error));
  process->id_ = id;
  return process;
}

Process::~Process() {
  close(channel_);
  finish(2);  // Profilers and sanitizers that wrap the child need it to end by itself.
  close(errors_);
}

Transfer Process::await(short events, const Patience& patience) const {
  pollfd watched = {.fd = channel_, .events = events};
  const auto deadline = deadline_in(patience.seconds);
  do {
    if (patience.stop.stop_requested()) return Transfer::Stopped;
    if (poll(&watched, 1, poll_milliseconds) > 0) return Transfer::Done;
  } while (Clock::now() < deadline);
  return Transfer::TimedOut;
}

Transfer Process::write(std::span<const std::byte> bytes, const Patience& patience) {
  while (!bytes.empty()) {
    if (const Transfer ready = await(POLLOUT, patience); ready != Transfer::Done) return ready;
    const ssize_t sent = send(channel_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && !should_retry()) return Transfer::Closed;
    if (sent > 0) bytes = bytes.subspan(sent);
  }
  return Transfer::Done;
}

Transfer Process::read(std::span<std::byte>& bytes, const Patience& patience) {
  while (!bytes.empty()) {
    if (const Transfer ready = await(POLLIN, patience); ready != Transfer::Done) return ready;
    const ssize_t received = recv(channel_, bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (received == 0 || (received < 0 && !should_retry())) return Transfer::Closed;
    if (received > 0) bytes = bytes.subspan(received);
  }
  return Transfer::Done;
}

std::string Process::finish(double grace_seconds) {
  if (id_ < 0) return {};
  const pid_t id = std::exchange(id_, -1);
  int status = 0;
  const auto deadline = deadline_in(grace_seconds);
  while (waitpid(id, &status, WNOHANG) == 0) {
    if (Clock::now() >= deadline) {
      kill(id, SIGKILL);
      while (waitpid(id, &status, 0) < 0 && errno == EINTR) {
      }
      return "was stopped";
    }
    usleep(2000);
  }
  if (WIFSIGNALED(status))
    return cat("died of signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")");
  return WEXITSTATUS(status) == 0 ? "" : cat("exited with status ", WEXITSTATUS(status));
}

std::vector<std::string> Process::complaints() const {
  struct stat file{};
  std::string tail(2000, '\0');
  fstat(errors_, &file);
  const ssize_t count =
      pread(errors_, tail.data(), tail.size(), std::max<off_t>(file.st_size - std::ssize(tail), 0));
  tail.resize(std::max<ssize_t>(count, 0));
  std::vector<std::string> lines;
  for (size_t at = 0; at < tail.size();) {
    const size_t end = std::min(tail.find('\n', at), tail.size());
    if (end > at) lines.push_back(tail.substr(at, end - at));
    at = end + 1;
  }
  return lines;
}

Result<std::string> output_of(const std::vector<std::string>& command, std::string_view input) {
  auto process = Process::start(command, &input);
  if (!process) return std::unexpected(std::move(process.error()));
  std::string output;
  std::vector<char> chunk(1 << 16);
  for (Transfer state = Transfer::Done; state == Transfer::Done;) {
    std::span<std::byte> missing = std::as_writable_bytes(std::span(chunk));
    state = (*process)->read(missing, {});
    output.append(chunk.data(), chunk.size() - missing.size());
  }
  const std::string failure = (*process)->finish(5);
  if (!failure.empty()) return cannot_run(command[0], "it " + failure, (*process)->complaints());
  return output;
}

}  // namespace fusescope
