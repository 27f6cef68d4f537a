// The blocks of a large scatter that write some elements. Data decide that, so no search of the code can
// tell. But the reference knows which indices name an element, and a search finds the blocks that read those.
#pragma once
#include "check/block_choice.h"
#include "check/subfusion.h"
#include "reference/reference.h"

namespace fusescope {

/// The unit's results that scatters make, if their kernels take over `seconds` and it works for all its
/// scatters: nothing else reads them, and each kernel makes the indices from single elements of what the unit
/// reads.
std::set<ir::BufferId> followable_scatters(const ir::Program& program, const Unit& unit,
                                           const Subfusion& part, double seconds);

struct ScatterFollower {
  const Unit& unit;
  const Subfusion& part;
  const BlockChooser& chooser;
  Reference& reference;        ///< Of `part`.
  bool seeks_verdict = false;  ///< Without that, elements that very many indices name are dropped.
  std::stop_token stop;

  /// Adds the blocks whose indices name these elements of a result, which are row-major. Throws Failure.
  void add_writers(TensorId result, std::vector<int64_t>& elements, BlockChoice& choice) const;

 private:
  using Elements = std::map<ir::BufferId, std::vector<ValueRange>>;
  void add_readers(Elements indices, BlockChoice& choice) const;
  void add_earlier_readers(const Elements& indices, BlockChoice& choice) const;
};

}  // namespace fusescope
