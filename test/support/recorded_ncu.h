#pragma once
#include <cstdlib>
#include <filesystem>
#include <string>

namespace fusescope {

/// While it lives, `ncu` is the stand-in that reports on a kernel named `transpose_kernel`.
class RecordedNcu {
 public:
  explicit RecordedNcu(const std::filesystem::path& root) {
    setenv("PATH", ((root / "test/gpu/recorded").string() + ':' + path_).c_str(), 1);
  }
  RecordedNcu(const RecordedNcu&) = delete;
  RecordedNcu& operator=(const RecordedNcu&) = delete;
  ~RecordedNcu() {
    setenv("PATH", path_.c_str(), 1);
    unsetenv("NCU_ERROR");
  }

  static void fail_with(const char* error) { setenv("NCU_ERROR", error, 1); }

 private:
  std::string path_ = std::getenv("PATH");
};

}  // namespace fusescope
