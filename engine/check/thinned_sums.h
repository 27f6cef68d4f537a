// Sums that take a whole grid, as the gradient of a weight does, without running that grid.
//
// An input that is a factor of every term, such as the gradient that comes in, is made 0 outside a few boxes.
// Only the blocks that read those boxes then have a partial sum other than 0. They run, with all that
// finishes the sums, and the reference adds up just the boxes. The kernel's other results get a sample of
// their own, on the usual data.
#pragma once
#include <memory>

#include "check/block_choice.h"
#include "check/subfusion.h"

namespace fusescope {

class ThinnedSums {
 public:
  /// Null unless the unit's first kernel makes partial results, all for sums that some inputs can make 0. The
  /// arguments must outlive it.
  static std::unique_ptr<ThinnedSums> of(const ir::Program& program, const Fusion& fusion, const Unit& unit,
                                         const Subfusion& part);
  ThinnedSums(const ir::Program& program, const Fusion& fusion, const Unit& unit, const Subfusion& part);

  [[nodiscard]] const BlockChooser& chooser() const { return chooser_; }
  /// One block that reads no box. The others may only be left out if its partial results are all 0.
  [[nodiscard]] BlockChoice silent() const;
  /// For the sums, with boxes for about `seconds` of the first kernel.
  [[nodiscard]] BlockChoice sparse(const BlockChooser::Wish& wish, double seconds) const;
  /// For the other results, and for faults on any data.
  [[nodiscard]] BlockChoice dense(const BlockChooser::Wish& wish) const;

 private:
  /// An input that is 0 outside the boxes.
  struct Muted {
    TensorId tensor;
    const Stored* stored = nullptr;
    std::vector<int64_t> shape;
    std::vector<int64_t> sides;  ///< Of a box.
  };

  [[nodiscard]] bool find_partials();
  [[nodiscard]] bool find_meeting();
  [[nodiscard]] bool find_sums();
  [[nodiscard]] bool find_muted();
  [[nodiscard]] bool find_sides(Muted& input) const;
  /// The supports of the sums' results, if the muted inputs are 0 but for this box of `open`.
  [[nodiscard]] std::vector<Support> sums_with(const Muted* open, const ElementBox& box) const;
  /// It starts at this row-major index, or as near as fits.
  void add_box(const Muted& input, int64_t index, bool may_add_blocks, BlockChoice& choice) const;
  [[nodiscard]] std::optional<int64_t> element_read_by(int64_t block, const Muted& input,
                                                       uint64_t draw) const;
  /// Gives each grid reduction that has any block the same ones.
  void even_out(BlockChoice& choice) const;

  const Unit& unit_;
  const Subfusion& part_;
  SizeValues sizes_;
  BlockChooser chooser_;
  std::vector<ir::BufferId> partials_;
  std::set<ir::BufferId> finished_;  ///< The results that are made from them.
  std::array<bool, 3> meets_ = {};   ///< Blocks along these dimensions arrive at one counter,
  int64_t partners_ = 1;             ///< and so many.
  std::vector<TensorId> sums_;
  std::vector<Muted> muted_;
};

}  // namespace fusescope
