#include "gui/script/expect.h"

#include <algorithm>

#include "base/files.h"
#include "gui/script/robot.h"
#include "workspace/commands/words.h"

namespace fusescope::gui {
namespace {

using Words = std::span<const std::string>;

Result<void> expect_to_contain(std::string_view what, const Result<std::string>& contents, Words wanted) {
  if (!contents) return unmet(contents.error().message);
  for (const std::string& part : wanted) {
    if (!contents->contains(part)) return unmet(cat(what, " does not contain \"", part, "\""));
  }
  return {};
}

Result<void> expect_idle(Window& window) {
  constexpr double quiet_seconds = 0.5;
  constexpr int most_frames = 60;
  window.settle(Workspace::Wait::Everything);
  for (int frames = 0; frames < most_frames; ++frames) {
    if (!window.frame_when_needed(quiet_seconds)) return {};
  }
  return unmet("the window keeps drawing though nothing happens");
}

Result<void> expect_state(const std::vector<SeenWidget>& found, Words condition) {
  const bool wanted = condition.front() != "not";
  if (condition.size() != (wanted ? 1 : 2))
    return bad_command("bad-script", "write `is STATE` or `is not STATE`");
  const Result<size_t> state =
      choose(condition.back(), {"enabled", "selected", "changed", "faulty", "visible"}, "state");
  if (!state) return std::unexpected(state.error());
  const bool any = std::ranges::any_of(found, [&](const SeenWidget& widget) {
    const auto& [enabled, selected, changed, faulty] = widget.state;
    return std::array{enabled, selected, changed, faulty, widget.visible}[*state];
  });
  if (any == wanted) return {};
  return unmet(cat("`", found.front().name, "` is ", wanted ? "not " : "", condition.back()));
}

Result<void> expect_widget(Window& window, Words words) {
  const bool absent = words.front() == "no";
  if (absent) words = words.subspan(1);
  const size_t is =
      words.size() > 2 && words[1] == "is" && words[2] != "is" ? 1 : std::min<size_t>(2, words.size());
  const Words condition = words.subspan(is);
  if (words.empty() ||
      (!condition.empty() && (absent || condition.size() < 2 || condition.front() != "is"))) {
    return bad_command("bad-script",
                       "write `expect WIDGET [TEXT] [is [not] STATE]` or `expect no WIDGET [TEXT]`, "
                       "with quotes around a TEXT of several words");
  }
  const Robot robot(window);
  const WidgetQuery query{words[0], is == 2 ? words[1] : ""};
  const std::vector<SeenWidget> found = robot.find_all(query);
  if (absent) {
    if (found.empty()) return {};
    return unmet(cat("the window shows `", found.front().name, "`, which says \"", found.front().text, "\""));
  }
  if (found.empty()) return std::unexpected(robot.not_found(query));
  return condition.empty() ? Result<void>() : expect_state(found, condition.subspan(1));
}

}  // namespace

Result<void> check_expectation(Window& window, std::span<const std::string> words) {
  const std::string& subject = words.front();
  if (subject == "idle") return expect_idle(window);
  if (subject == "closed") return window.snapshot().quit ? Result<void>() : unmet("the window is still open");
  if (subject == "clipboard") {
    const char* copied = ImGui::GetClipboardText();
    return expect_to_contain("the clipboard", std::string(copied != nullptr ? copied : ""), words.subspan(1));
  }
  if (subject == "saved" && words.size() > 1)
    return expect_to_contain(words[1], read_file(words[1]), words.subspan(2));
  return expect_widget(window, words);
}

}  // namespace fusescope::gui
