// Keeps what is typed ahead of a slow frame for the field that is about to get the keyboard.
//
// Enter and the shortcuts move the keyboard, which takes ImGui a few frames. Letters that it is given
// meanwhile go to no field, and are lost.
#pragma once

namespace fusescope::gui {

class TypeAhead {
 public:
  /// Calls `ImGui::NewFrame`, with only those of the queued events that may be taken yet.
  void new_frame();

 private:
  int frames_to_wait_ = 0;
};

}  // namespace fusescope::gui
