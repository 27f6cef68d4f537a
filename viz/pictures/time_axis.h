// What the pictures of a timeline and of memory share: a stretch of time, its ruler and their colours.
#pragma once
#include <map>

#include "analysis/timeline/timeline.h"
#include "viz/pictures/sketch.h"

namespace fusescope::viz {

/// In µs.
struct TimeWindow {
  double begin = 0;
  double end = 0;

  [[nodiscard]] double length() const { return end - begin; }
  /// As long, or else all of it.
  [[nodiscard]] TimeWindow within(double duration) const;
  bool operator==(const TimeWindow&) const = default;
};

/// All of it if that can be read at this width, else a few turns from the middle.
TimeWindow readable_window(const timeline::Timeline& timeline, float width);

struct TimeAxis {
  float left = 0;
  float right = 0;
  TimeWindow window;

  [[nodiscard]] float x_of(double time) const;
  [[nodiscard]] double time_at(float x) const;
  [[nodiscard]] bool shows(double begin, double end) const {
    return end > window.begin && begin < window.end;
  }
  [[nodiscard]] Rect rect_of(double begin, double end, float top, float height) const;
  /// Numbers just above `top`, and a faint line from each to `bottom`.
  void paint(Sketch& sketch, float top, float bottom) const;
};

struct TimePictureOptions {
  Point size;  ///< It is taller if it must be.
  std::optional<TimeWindow> window;
};

struct TimePicture {
  Drawing drawing;
  TimeAxis axis;
  Rect overview;        ///< Shows all of the time; empty if there is none.
  std::string summary;  ///< Its headings, as text.
};

/// One for each name, and different ones for those that take most time.
class NameTones {
 public:
  explicit NameTones(const timeline::Timeline& timeline);
  Tone operator()(const std::string& name);

 private:
  std::map<std::string, Tone> tones_;
};

/// `predicted for the H100, not measured`, or how it was measured.
std::string source_text(const timeline::Timeline& timeline);
/// With `≈` unless it was measured.
std::string time_text(const timeline::Timeline& timeline, double microseconds);

/// `Block 0 of attention`
std::string block_title(const timeline::Timeline& timeline, const ir::Program& program,
                        const SizeValues& sizes);

}  // namespace fusescope::viz
