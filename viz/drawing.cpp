#include "viz/drawing.h"

#include <algorithm>

#include "base/text.h"
#include "viz/label_text.h"

namespace fusescope::viz {

Color Box::fill_color(Theme theme) const {
  const Swatch colors = swatch(fill, theme);
  return mix(colors.fill, colors.line, shade);
}

Rect Label::backing() const {
  return {at.x - 1, at.y - (0.6F * size), text_width(text, size) + 2, 1.2F * size};
}

const Element* Drawing::element_at(Point point) const {
  const auto found = std::find_if(elements.rbegin(), elements.rend(),
                                  [&](const Element& element) { return element.bounds.contains(point); });
  return found == elements.rend() ? nullptr : &*found;
}

std::vector<const Element*> Drawing::search(std::string_view text) const {
  if (text.empty()) return {};
  const std::string wanted = lower_case(text);
  std::vector<const Element*> whole;
  std::vector<const Element*> partial;
  for (const Element& element : elements) {
    const std::string name = lower_case(element.name);
    if (name.contains(wanted)) (name == wanted ? whole : partial).push_back(&element);
  }
  whole.insert(whole.end(), partial.begin(), partial.end());
  return whole;
}

float text_width(std::string_view text, float size) {
  return static_cast<float>(columns_of(text)) * letter_advance * size;
}

}  // namespace fusescope::viz
