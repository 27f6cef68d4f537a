#include "formats/saved_edit.h"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace fusescope {

std::shared_ptr<const std::string> hand_edit_of(const FusionFile& file) try {
  const auto entry = std::ranges::find(file.extra, "history", &ExtraKey::key);
  if (entry == file.extra.end()) return nullptr;
  const auto history = nlohmann::json::parse(entry->json, nullptr, true, true);
  std::shared_ptr<const std::string> cuda;
  std::vector<std::string> steps;
  // A parent comes before its children.
  nlohmann::json wanted = history.at("current");
  for (auto node = history.at("nodes").rbegin(); node != history.at("nodes").rend(); ++node) {
    if (node->at("id") != wanted || !node->contains("parent")) continue;
    if (!cuda && !node->contains("cuda")) return nullptr;
    if (!cuda) {
      cuda = std::make_shared<const std::string>(node->at("cuda").get<std::string>());
    } else if (!node->value("skipped", false)) {
      steps.push_back(node->at("step").get<std::string>());
    }
    wanted = node->at("parent");
  }
  std::ranges::reverse(steps);
  return steps == file.schedule ? cuda : nullptr;
} catch (const nlohmann::json::exception&) {
  return nullptr;
}

Diagnostic needs_generated_kernels() {
  return {
      .code = "hand-edited",
      .message =
          "this file was saved on CUDA that was edited by hand, and this works only on generated kernels"};
}

}  // namespace fusescope
