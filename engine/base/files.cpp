#include "base/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>

#include "base/text.h"

namespace fusescope {
namespace {

struct Descriptor {
  int number;

  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

std::unexpected<Diagnostic> system_failure(std::string_view verb, const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  return std::unexpected(Diagnostic{.code = cat("cannot-", verb),
                                    .message = cat("cannot ", verb, " the file: ", reason),
                                    .place = {.file = path}});
}

bool write_all(int descriptor, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(descriptor, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

Result<std::string> read_file(const std::string& path, int64_t max_bytes) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (file.number < 0 || fstat(file.number, &status) != 0) return system_failure("read", path);
  std::string contents;
  std::array<char, 65536> block;
  if (status.st_size <= max_bytes) contents.reserve(static_cast<size_t>(status.st_size));
  while (status.st_size <= max_bytes && std::ssize(contents) <= max_bytes) {
    const ssize_t count = read(file.number, block.data(), block.size());
    if (count == 0) return contents;
    if (count < 0 && errno != EINTR) return system_failure("read", path);
    if (count > 0) contents.append(block.data(), static_cast<size_t>(count));
  }
  return std::unexpected(
      Diagnostic{.code = "file-too-large",
                 .message = "the file is larger than the limit of " + byte_count(max_bytes),
                 .place = {.file = path}});
}

std::string plain_text(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  if (text.starts_with(mark)) text.remove_prefix(mark.size());
  std::string plain;
  plain.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

Result<void> write_file(const std::string& path, std::string_view contents) {
  struct stat status = {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.number < 0 || !write_all(file.number, contents)) return system_failure("write", path);
    return {};
  }
  // A rename would replace a read-only file too.
  if (exists && access(path.c_str(), W_OK) != 0) return system_failure("write", path);

  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  const std::string target = resolved ? resolved.get() : path;
  const std::string temporary = cat(target, ".", getpid(), "-", pthread_self() % 1000003, ".tmp");
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.number < 0) return system_failure("write", path);
  if ((!exists || fchmod(file.number, status.st_mode & 07777) == 0) && write_all(file.number, contents) &&
      fsync(file.number) == 0 && rename(temporary.c_str(), target.c_str()) == 0) {
    return {};
  }
  std::unexpected<Diagnostic> failure = system_failure("write", path);
  unlink(temporary.c_str());
  return failure;
}

bool file_exists(const std::string& path) {
  std::error_code missing;
  // /dev/stdout may lead to the file that the shell has just emptied for it.
  return !path.starts_with("/dev/std") && std::filesystem::is_regular_file(path, missing);
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code missing;
  return std::filesystem::is_regular_file(one, missing) && std::filesystem::equivalent(one, other, missing);
}

}  // namespace fusescope
