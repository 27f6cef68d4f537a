// Work in a forked process, so that a crash or a hang is one more failure and not the end of the run.
#pragma once
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace fusescope::fuzz {

class Child {
 public:
  using Send = std::function<void(std::string_view message)>;
  static constexpr const char* no_end = "No end within the time limit";

  /// Starts `work`, which is ended if it sends nothing for `patience_seconds`.
  Child(const std::function<void(const Send&)>& work, unsigned patience_seconds);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  struct Ending {
    std::vector<std::string> messages;
    std::string death;  ///< Such as "Segmentation fault"; empty if the work returned.
  };
  [[nodiscard]] bool has_ended() const;
  Ending wait();

 private:
  int id_ = -1;
  int messages_ = -1;
};

}  // namespace fusescope::fuzz
