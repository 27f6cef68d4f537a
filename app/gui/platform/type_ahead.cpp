#include "gui/platform/type_ahead.h"

#include <imgui_internal.h>

#include <algorithm>
#include <vector>

namespace fusescope::gui {
namespace {

constexpr int frames_to_move_keyboard = 3;

bool is_key_press(const ImGuiInputEvent& event) {
  return event.Type == ImGuiInputEventType_Key && event.Key.Down && ImGui::IsNamedKey(event.Key.Key) &&
         !ImGui::IsLRModKey(event.Key.Key);
}

bool is_typing(const ImGuiInputEvent& event) {
  return event.Type == ImGuiInputEventType_Text || is_key_press(event);
}

/// The first key press among the events that may move the keyboard.
const ImGuiInputEvent* find_move(const ImVector<ImGuiInputEvent>& events, ImGuiKeyChord held) {
  return std::ranges::find_if(events, [&](const ImGuiInputEvent& event) {
    if (event.Type == ImGuiInputEventType_Key && (event.Key.Key & ImGuiMod_Mask_) != 0)
      held = event.Key.Down ? held | event.Key.Key : held & ~event.Key.Key;
    return is_key_press(event) &&
           ((held & (ImGuiMod_Ctrl | ImGuiMod_Alt)) != 0 || event.Key.Key == ImGuiKey_Enter ||
            event.Key.Key == ImGuiKey_KeypadEnter || event.Key.Key == ImGuiKey_Escape);
  });
}

}  // namespace

void TypeAhead::new_frame() {
  ImGuiContext& context = *ImGui::GetCurrentContext();
  ImVector<ImGuiInputEvent>& queue = context.InputEventsQueue;
  const ImGuiInputEvent* const end = queue.end();
  const ImGuiInputEvent* const move = find_move(queue, context.IO.KeyMods);
  // Nothing follows a move in its frame, or the release of Ctrl would undo its shortcut.
  const ImGuiInputEvent* const from = frames_to_wait_ > 0 ? std::ranges::find_if(queue, is_typing)
                                      : move == end       ? end
                                                          : move + 1;
  const std::vector<ImGuiInputEvent> held(from, end);
  const ImU32 move_id = move == end ? 0 : move->EventId;
  queue.shrink(queue.Size - static_cast<int>(held.size()));
  ImGui::NewFrame();
  frames_to_wait_ = std::ranges::contains(context.InputEventsTrail, move_id, &ImGuiInputEvent::EventId)
                        ? frames_to_move_keyboard
                        : std::max(frames_to_wait_ - 1, 0);
  for (const ImGuiInputEvent& event : held) queue.push_back(event);
}

}  // namespace fusescope::gui
