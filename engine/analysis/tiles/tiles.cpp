#include "analysis/tiles/tiles.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/rounding.h"
#include "base/text.h"
#include "sim/position.h"

namespace fusescope::tiles {
namespace {

class TilesMaker {
 public:
  TilesMaker(const Tiling& tiling, SizeValues sizes) : sizes_(std::move(sizes)) {
    const std::vector<int64_t> launch = evaluate(tiling.launch, sizes_);
    tiles.cluster = tiling.cluster;
    tiles.threads = launch[3] * launch[4] * launch[5];
    for (size_t axis = 0; axis < 3; ++axis)
      hardware_[axis] = add({Level::Block, launch[axis], std::string(launch_index_names[axis])});
    const Expr warp = add({Level::Warp, divide_up(tiles.threads, int64_t{warp_size}), "warp"});
    const Expr thread =
        warp * warp_size + add({Level::Lane, std::min<int64_t>(tiles.threads, warp_size), "lane"});
    is_thread_ = less(thread, tiles.threads);
    hardware_[3] = thread % launch[3];
    hardware_[4] = thread / launch[3] % launch[4];
    hardware_[5] = thread / (launch[3] * launch[4]) % launch[5];
    for (const bool turns : {true, false}) {
      for (const TileLoop& loop : tiling.loops) {
        if (loop.is_turn != turns) continue;
        indices_[loop.index.symbol().id] = add(
            {turns ? Level::Turn : Level::Register, evaluate(loop.extent, sizes_), loop.name, loop.origin});
      }
    }
    for (const TileAccess& access : tiling.accesses) tiles.accesses.push_back(compiled(access));
  }

  Tiles tiles;

 private:
  Expr add(Variable variable) {
    const int64_t extent = variable.extent = std::max<int64_t>(variable.extent, 1);
    tiles.variables.push_back(std::move(variable));
    return extent == 1 ? 0 : index_symbol(tiles.variables.size() - 1, "", extent);
  }

  /// Of the variables alone, each of which is a symbol with its position as its id.
  Expr concrete(const Expr& expr) {
    return substitute(expr, [&](const Symbol& symbol) -> std::optional<Expr> {
      if (symbol.kind == SymbolKind::Size) return sizes_.at(symbol.name);
      if (symbol.kind == SymbolKind::Hardware) return hardware_[symbol.id];
      if (!indices_.contains(symbol.id))
        indices_[symbol.id] = add({Level::Data, evaluate(*symbol.extent, sizes_), "data"});
      return indices_[symbol.id];
    });
  }

  static Formula formula(const Expr& expr) {
    return {expr, [](const Symbol& symbol) { return static_cast<int>(symbol.id); }};
  }

  Access compiled(const TileAccess& from) {
    Access access{.kind = from.kind,
                  .agent = from.agent,
                  .tensor = from.tensor,
                  .by = from.by,
                  .memory = from.memory,
                  .shape = evaluate(from.shape, sizes_),
                  .live = formula(concrete(from.live)),
                  .offset = formula(concrete(from.offset))};
    std::vector<Expr> in_range;
    for (const Expr& planned : from.index) {
      const Expr index = concrete(planned);
      in_range.insert(in_range.end(), {less_equal(0, index), less(index, access.shape[access.index.size()])});
      for (const int variable : access.index.emplace_back(formula(index)).variables())
        access.follows_data |= tiles.variables[variable].level == Level::Data;
      std::vector<Access::Term>& terms = access.terms.emplace_back();
      for (const SumTerm& term : terms_of(index)) terms.push_back({term.coefficient, formula(term.part)});
    }
    for (const Expr& test : conjuncts(both(concrete(from.guard), access.is_by_lanes() ? is_thread_ : 1))) {
      const auto bound = std::ranges::find(in_range, test);
      access.tests.push_back(
          {formula(test), bound == in_range.end() ? -1 : static_cast<int>(bound - in_range.begin()) / 2});
    }
    return access;
  }

  SizeValues sizes_;
  std::array<Expr, 6> hardware_;
  Expr is_thread_;
  std::map<uint64_t, Expr> indices_;
};

int64_t elements_of(const Access& access) {
  return std::reduce(access.shape.begin(), access.shape.end(), int64_t{1}, std::multiplies());
}

}  // namespace

bool Access::depends_on(int variable) const {
  const auto has = [&](const Formula& formula) {
    return std::ranges::contains(formula.variables(), variable);
  };
  return std::ranges::any_of(index, has) || std::ranges::any_of(tests, has, &Test::holds);
}

Box Tiles::box_of(Level level, const Point& point) const {
  Box box(variables.size());
  for (size_t k = 0; k < box.size(); ++k)
    box[k] = variables[k].level <= level ? Range{point[k], point[k]} : Range{0, variables[k].extent - 1};
  return box;
}

int64_t Tiles::blocks() const { return variables[0].extent * variables[1].extent * variables[2].extent; }

int64_t Tiles::block_number(const Point& point) const {
  return point[0] + (variables[0].extent * (point[1] + (variables[1].extent * point[2])));
}

std::string Tiles::block_text(const Point& point) const {
  return position_text(block_number(point),
                       std::array{variables[0].extent, variables[1].extent, variables[2].extent});
}

std::vector<const Access*> Tiles::accesses_of(TensorId tensor, TileAccess::Kind kind) const {
  std::vector<const Access*> found;
  for (const Access& access : accesses) {
    if (access.tensor == tensor && access.kind == kind) found.push_back(&access);
  }
  return found;
}

std::vector<const Access*> Tiles::accesses_of(TensorId tensor) const {
  using enum TileAccess::Kind;
  for (const TileAccess::Kind kind : {Holds, Writes, Reads, Folds}) {
    if (std::vector<const Access*> found = accesses_of(tensor, kind); !found.empty()) return found;
  }
  return {};
}

Result<Tiles> tiles_of(const Schedule& schedule, const Lowered& lowered, const Target& target, int kernel) {
  const Diagnostic none{
      Severity::Note, "no-tiles",
      cat("kernel ", kernel + 1, " only copies, fills or finishes a tensor, so no step tiles it")};
  const auto member = std::ranges::find(lowered.tensors, kernel, &TensorPlan::kernel);
  if (member == lowered.tensors.end()) return std::unexpected(none);
  const Result<Tiling> tiling = tiling_of(schedule, target, TensorId(member - lowered.tensors.begin()));
  if (!tiling) return std::unexpected(tiling.error());
  Tiles tiles = TilesMaker(*tiling, schedule.fusion->size_values()).tiles;
  std::erase_if(tiles.accesses, [](const Access& access) { return elements_of(access) == 0; });
  if (tiles.accesses.empty()) return std::unexpected(none);
  tiles.kernel = kernel;
  tiles.has_warpgroups = std::ranges::any_of(tiles.accesses, [&](const Access& access) {
    const std::optional<Tensorized>& matmul = schedule.stages[schedule.tensors[access.by].stage].tensorized;
    return matmul && matmul->instruction.family == MatrixFamily::Wgmma;
  });
  return tiles;
}

TensorId main_tensor(const Tiles& tiles, const Schedule& schedule) {
  const auto rank = [&](const Access& access) {
    const Stage& stage = schedule.stages[schedule.tensors[access.by].stage];
    const bool is_result = access.kind == TileAccess::Kind::Holds || access.kind == TileAccess::Kind::Writes;
    const bool is_product = is_result && is_matmul(stage.kind());
    return std::tuple(is_product, !is_product && access.is_by_lanes() && !access.follows_data,
                      is_product ? 0 : elements_of(access),
                      !is_product && access.kind == TileAccess::Kind::Writes,
                      !is_product && access.kind == TileAccess::Kind::Reads);
  };
  return std::ranges::max_element(tiles.accesses, {}, rank)->tensor;
}

}  // namespace fusescope::tiles
