#include "workspace/document/gallery.h"

#include <vector>

#include "workspace/document/document.h"

namespace fusescope {

std::span<const Sample> gallery() {
  static const std::vector<Sample> samples = [] {
    std::vector<Sample> all = {
#include "samples.inc"
    };
    for (Sample& sample : all) {
      const Result<ReadDocument> read = read_document(sample.text, sample.name);
      if (!read) continue;  // Opening it says why.
      const History& history = read->document.history;
      sample.description = read->document.description;
      sample.steps = static_cast<int>(history.path_to(history.current).size());
    }
    return all;
  }();
  return samples;
}

}  // namespace fusescope
