// All that a fusion file holds, and its text. docs/history-format.md describes the keys.
#pragma once
#include <map>
#include <memory>
#include <set>
#include <string>

#include "formats/fusion_file.h"
#include "workspace/document/history.h"

namespace fusescope {

/// Other tools' keys within `history`. Each value is a JSON object, as text.
struct ForeignHistoryKeys {
  std::string of_history;
  std::map<NodeId, std::string> of_nodes;
  std::map<std::shared_ptr<const Timing>, std::string> of_timings;  ///< All of each that was read.
};

struct Document {
  std::shared_ptr<const Fusion> fusion = std::make_shared<const Fusion>();
  /// The user's values for the sizes that loaded data has set in `fusion`. These are what is saved.
  SizeValues own_sizes;
  std::shared_ptr<const std::string> loops;  ///< The text of a `.loops` file, which has nothing else.
  std::string description;
  History history;
  /// Those of deleted nodes stay, for undo, but are not saved.
  std::map<NodeId, std::shared_ptr<const Timing>> timings;
  std::vector<ExtraKey> foreign;  ///< Other tools' keys, which are written back as they are.
  ForeignHistoryKeys foreign_in_history;
  JsonRemarks remarks;
};

struct ReadDocument {
  Document document;
  std::map<NodeId, Place> places;  ///< Of the nodes that stand for the steps of `schedule`.
  std::vector<Diagnostic> notes;
};

/// Steps are not applied here, so one that makes no sense is no failure. Nor is a mistake in a
/// `.loops` file, which is known by its name.
Result<ReadDocument> read_document(std::string_view text, const std::string& file_name);

Fusion with_sizes(Fusion fusion, const SizeValues& sizes);

/// The current branch alone, with its notes. `skipped` is as below.
FusionFile branch_file(const Document& document, const std::set<NodeId>& skipped);

/// `skipped` are the nodes whose steps do not apply. They are kept out of `schedule`.
std::string document_text(const Document& document, const std::set<NodeId>& skipped);

}  // namespace fusescope
