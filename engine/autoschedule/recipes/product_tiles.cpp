#include "autoschedule/recipes/product_tiles.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "schedule/nest.h"
#include "schedule/tensorized.h"

namespace fusescope::search {
namespace {

constexpr int64_t narrowest_product = 8;

Product axes_of(const StepWriter& writer, StageId stage) {
  const Stage& declared = writer.now().stages[stage];
  Product product{.stage = stage, .type = declared.parts.front().op.promoted};
  for (const AxisId loop : declared.domain.loops) {
    const ProductRole role = product_role(writer.now(), declared, loop);
    AxisId& own = role == ProductRole::M ? product.m : role == ProductRole::N ? product.n : product.k;
    if (role != ProductRole::Other && (!own || writer.extent(stage, loop) >= writer.extent(stage, own)))
      own = loop;
  }
  for (const AxisId loop : declared.domain.loops) {
    const Axis& axis = declared.domain.axes[loop];
    if (!axis.unit && loop != product.m && loop != product.n && loop != product.k)
      (axis.is_reduction() ? product.outer_terms : product.batch).push_back(loop);
  }
  return product;
}

/// The reads that an operand is made from, itself first.
std::vector<const Read*> reads_behind(const StageReads& reads, size_t operand) {
  std::vector<const Read*> found{&reads.reads[reads.parts.front()[operand].read]};
  for (size_t next = 0; next < found.size(); ++next) {
    for (const OperandRead& source : found[next]->operands) {
      if (source.read >= 0 && !std::ranges::contains(found, &reads.reads[source.read]))
        found.push_back(&reads.reads[source.read]);
    }
  }
  return found;
}

}  // namespace

bool is_tiled_product(const StepWriter& writer, StageId stage) {
  const Stage& declared = writer.now().stages[stage];
  const Part& part = declared.parts.front();
  if (part.op.kind < OpKind::Mma || part.op.kind > OpKind::Linear || part.phase != Part::Phase::Whole ||
      declared.parts.size() > 1)
    return false;
  const Product product = axes_of(writer, stage);
  const auto is_wide = [&](AxisId axis) { return axis && writer.extent(stage, axis) >= narrowest_product; };
  const auto is_read = [](const OperandRead& operand) { return operand.read >= 0; };
  return is_wide(product.m) && is_wide(product.n) && is_wide(product.k) &&
         std::ranges::all_of(std::span(writer.now().nest->stages[stage].reads.parts.front()).first(2),
                             is_read);
}

Product product_of(const StepWriter& writer, StageId stage, const Table<StageId, bool>& open) {
  Product product = axes_of(writer, stage);
  Table<StageId, bool> elementwise = open;
  for (const StageId other : elementwise.ids())
    elementwise[other] = open[other] && !writer.now().stages[other].is_reduction();
  product.epilogue = gather_group(writer.now(), stage, elementwise, false).others;
  return product;
}

OperandMemory operand_memory(const StepWriter& writer, const Product& product, size_t operand) {
  const Schedule& schedule = writer.now();
  const StageReads& reads = schedule.nest->stages[product.stage].reads;
  const std::vector<const Read*> behind = reads_behind(reads, operand);
  OperandMemory memory{.tensor = behind.front()->tensor};
  const auto kind_of = [&](const ScheduledTensor& tensor) {
    return schedule.stages[tensor.stage].parts.front().op.kind;
  };
  const auto only_moves = [&](const Read* read, bool may_reshape) {
    const ScheduledTensor& tensor = schedule.tensors[read->tensor];
    return tensor.dtype == product.type && read->guard.is(1) &&
           (read->kind == Read::Kind::Stored ||
            (read->kind == Read::Kind::Folded &&
             (suits_box_copy(kind_of(tensor)) || (may_reshape && is_reshape(kind_of(tensor))))));
  };
  memory.is_view = std::ranges::all_of(behind, [&](const Read* read) { return only_moves(read, true); });
  // The streams are those of the stored reads, in their order.
  const Traffic traffic = traffic_of(writer, product.stage);
  const Stream* largest = nullptr;
  auto stream = traffic.streams.begin();
  for (const Read& read : reads.reads) {
    if (read.kind != Read::Kind::Stored || read.index.empty()) continue;
    if (std::ranges::contains(behind, &read) && (largest == nullptr || stream->bytes() > largest->bytes()))
      largest = &*stream;
    ++stream;
  }
  if (largest == nullptr) return {.tensor = memory.tensor};
  const AxisId own = operand == 0 ? product.m : product.n;
  memory.along_k = largest->stride[own] != 1;
  const AxisId inner = memory.along_k ? product.k : own;
  memory.lanes = largest->stride[inner] != 1 ? 1
                                             : std::gcd(std::max(16 / product.element_bytes(), 1),
                                                        writer.extent(product.stage, inner));
  for (const AxisId loop : writer.domain(product.stage).loops) {
    if (loop != inner) memory.lanes = std::gcd(memory.lanes, largest->stride[loop]);
  }
  memory.is_view &= largest->stride[own] != 0 && largest->stride[product.k] != 0;
  memory.is_copy = memory.is_view &&
                   std::ranges::all_of(behind, [&](const Read* read) { return only_moves(read, false); });
  return memory;
}

int64_t tile_count(const StepWriter& writer, const Product& product, const TileShape& tile) {
  return writer.extent(product.stage, product.batch) *
         divide_up(writer.extent(product.stage, product.m), tile.m) *
         divide_up(writer.extent(product.stage, product.n), tile.n);
}

TileShape best_tile(const StepWriter& writer, const Product& product, std::span<const TileShape> tiles,
                    int64_t resident) {
  return std::ranges::min(tiles, {}, [&](const TileShape& tile) {
    return static_cast<double>(divide_up(tile_count(writer, product, tile), resident) * tile.m * tile.n) /
           tile.efficiency;
  });
}

void split_terms(StepWriter& writer, Product& product, int64_t tiles, int64_t step) {
  constexpr int64_t fewest_steps = 8;
  const int64_t terms = writer.extent(product.stage, product.k);
  const int64_t parts = std::min(writer.target.multiprocessors / tiles, terms / (fewest_steps * step));
  if (parts < 3 || !product.outer_terms.empty()) return;
  const Halves part =
      split_tile(writer, product.stage, product.k, divide_up(terms, parts * step) * step,
                 cat("There are few tiles, so about ", parts, " blocks share each one's terms."));
  product.stage = writer.rfactor(product.stage, part.inner, "Each part is summed on its own first.");
  product.k = part.inner;
  product.batch.push_back(part.outer);
  product.epilogue.clear();
}

Halves split_tile(StepWriter& writer, StageId stage, AxisId axis, int64_t side, std::string note) {
  writer.add(cat("split ", writer.word(stage), ' ', writer.domain(stage).position_of(axis), ' ', side),
             std::move(note));
  const Transform& made = *writer.domain(stage).use_of(axis);
  return {made.outer, made.inner};
}

Tiles split_in_tiles(StepWriter& writer, const Product& product, const TileShape& tile, int64_t step) {
  writer.specialize(product.stage, std::array{product.n, product.k},
                    "Whole tiles then need no tests, and indices divide by constants.");
  return {split_tile(writer, product.stage, product.m, tile.m,
                     cat("A block takes ", tile.m, " by ", tile.n, " results at a time.")),
          split_tile(writer, product.stage, product.n, tile.n, "The tile's other side."),
          split_tile(writer, product.stage, product.k, step, cat("It takes ", step, " terms at a time."))};
}

AxisId order_tiles(StepWriter& writer, const Product& product, AxisId rows, AxisId columns, int64_t band) {
  const int64_t count = writer.extent(product.stage, rows);
  // A band that does not divide would leave blocks with tiles that are not there.
  while (count % band != 0) --band;
  const Halves bands =
      writer.extent(product.stage, columns) <= band
          ? Halves{.outer = rows}
          : writer.split(product.stage, rows, band,
                         "Tiles that run together then share rows as well as columns, which stay in L2.");
  std::vector<AxisId> loops = product.batch;
  loops.insert(loops.end(), {bands.outer, columns, bands.inner});
  return writer.merge(product.stage, loops, "One run of tiles.");
}

StageId add_operand_tile(StepWriter& writer, const Product& product, size_t operand, AxisId terms,
                         CopyVia via) {
  const TensorId tensor = std::get<TensorId>(writer.now().stages[product.stage].parts.front().op.in[operand]);
  const StageId tile = writer.cache(
      tensor, "_tile", "Each element is used many times, so it waits in shared memory.", via, product.stage);
  writer.add(cat("inline ", writer.word(tile), ' ', writer.domain(product.stage).position_of(terms) + 1,
                 " in ", writer.word(product.stage)),
             "One tile for each step along K.");
  const Domain& domain = writer.domain(tile);
  const Traffic traffic = traffic_of(writer, tile);
  std::vector<AxisId> order(domain.loops.begin(),
                            domain.loops.begin() + writer.now().stages[tile].placement.position);
  std::vector<AxisId> own;
  for (const AxisId loop : std::span(domain.loops).subspan(order.size()))
    (domain.axes[loop].unit ? order : own).push_back(loop);
  if (own.size() != 2) throw Diagnostic{.code = "no-tile"};
  if (std::ranges::max(std::span(traffic.streams).first(std::max<size_t>(traffic.streams.size() - 1, 1)), {},
                       &Stream::bytes)
          .stride[own[0]] == 1)
    std::swap(own[0], own[1]);
  order.insert(order.end(), own.begin(), own.end());
  writer.reorder(tile, order, "Its rows run as they do in memory.");
  return tile;
}

bool suits_tensor_cores(const StepWriter& writer, const Product& product) {
  const DType sum = accumulator_type(writer.now().stages[product.stage].parts.front().op);
  if (product.type == DType::F16 || product.type == DType::BF16) return !writer.exact;
  // tf32 would lose bits that an f32 result shows.
  return product.type == DType::F64 || (sum == DType::I32 && product.element_bytes() == 1);
}

void unroll_epilogue(StepWriter& writer, const Product& product) {
  if (product.epilogue.empty()) return;
  const StageId last = product.epilogue.back();
  const Domain& domain = writer.domain(last);
  const auto parallel_of = [&](AxisId loop) { return domain.axes[loop].parallel; };
  const auto own =
      std::ranges::find_if(domain.loops.rbegin(), domain.loops.rend(), is_thread, parallel_of).base();
  if (own == domain.loops.begin() || own == domain.loops.end() || parallel_of(*own) != Parallel::Serial)
    return;
  writer.attempt([&] {
    writer.parallelize(last, *own, Parallel::Unroll,
                       "Whole tiles need no tests, so their elements' arithmetic overlaps.");
  });
}

std::vector<StageId> close_product(StepWriter& writer, const Product& product, std::vector<StageId> others) {
  std::vector<StageId> members{product.stage};
  members.insert(members.end(), product.epilogue.begin(), product.epilogue.end());
  writer.spread(product.stage, product.epilogue);
  close_kernel(writer, members);
  unroll_epilogue(writer, product);
  others.insert(others.end(), members.begin(), members.end());
  return others;
}

}  // namespace fusescope::search
