// The dependences of the current kernels, or of a `.loops` document, as the panel shows them.
#pragma once
#include <memory>
#include <optional>

#include "analysis/deps/wording.h"
#include "viz/dependence_graph.h"
#include "viz/drawing.h"

namespace fusescope {

struct DependenceSettings {
  deps::Filter filter = {.registers = false};
  bool any_order = false;
  SizeValues sizes;  ///< Those of a `.loops` document that are fixed.
};

struct FoundDependences {
  deps::Dependences found;
  std::shared_ptr<const ir::Program> program;  ///< What `found` points into; null for a `.loops` document.
  std::vector<std::string> steps;
  std::vector<int> step_numbers;
  std::vector<std::string> sizes;  ///< All those of a `.loops` document.
  std::vector<deps::Finding> findings;
};

/// Its parts arrive one after another, and each stays until its successor is there.
struct DependenceView {
  DependenceSettings settings;
  bool current = false;               ///< Otherwise `result` is of earlier code, or null.
  std::optional<Diagnostic> failure;  ///< Why it will not become current.
  std::shared_ptr<const FoundDependences> result;
  std::shared_ptr<const viz::Drawing> drawing;  ///< Null with `result`, and always of it.
  viz::Breakage breakage;
  std::shared_ptr<const std::vector<std::vector<deps::Fact>>> facts;  ///< For each edge; null until ready.
};

}  // namespace fusescope
