#include "viz/pictures/memory_picture.h"

#include <algorithm>
#include <cmath>

#include "analysis/timeline/lives.h"
#include "base/text.h"
#include "kernel/shared_layout.h"
#include "viz/figures.h"

namespace fusescope::viz {
namespace {

using timeline::Life;

constexpr float filling_shade = 0;
constexpr float waiting_shade = 0.3F;
constexpr float reading_shade = 0.75F;
constexpr float least_slot_height = 28;
constexpr float most_registers = 255;

/// Bytes of shared memory, and the buffers that take them one after another.
struct Slot {
  std::vector<ir::BufferId> buffers;
  int64_t offset = 0;
  int64_t bytes = 0;
  Rect rect;
};

class MemoryPainter {
 public:
  MemoryPainter(const timeline::Timeline& timeline, const Lowered& lowered, const SizeValues& sizes,
                const Target& target, const TimePictureOptions& options)
      : timeline_(timeline),
        lowered_(lowered),
        program_(lowered.program),
        sizes_(sizes),
        target_(target),
        options_(options),
        tones_(timeline),
        right_(options.size.x - picture_margin) {
    const SharedLayout layout = shared_layout(program_, program_.kernels[timeline.kernel]);
    total_ = evaluate(layout.bytes, sizes);
    for (const SharedSlot& slot : layout.slots) {
      const ir::Buffer& buffer = program_.buffers[slot.buffer];
      if (buffer.tma_use == ir::TmaUse::Mbarriers) {
        mbarriers_ += evaluate(buffer.size, sizes);
      } else if (buffer.reuses) {
        slots_.back().buffers.push_back(slot.buffer);
      } else {
        slots_.push_back({{slot.buffer}, evaluate(slot.offset, sizes), bytes_of(slot.buffer)});
      }
    }
    const float left = picture_margin + std::min(150.0F, 0.26F * options.size.x);
    picture_.axis = {left, right_,
                     options.window ? options.window->within(timeline.duration)
                                    : readable_window(timeline, right_ - left)};
  }

  TimePicture paint() {
    const float registers_height =
        std::clamp((slots_.empty() ? 0.6F : 0.3F) * options_.size.y, 120.0F, 340.0F);
    float y = paint_gauge();
    if (!slots_.empty()) y = paint_shared(y + 18, options_.size.y - registers_height - y - 64);
    y = paint_registers(y + 8, registers_height);
    picture_.drawing = sketch_.finish({options_.size.x, std::max(options_.size.y, y + picture_margin)});
    return std::move(picture_);
  }

 private:
  [[nodiscard]] int64_t bytes_of(ir::BufferId id) const {
    return evaluate(program_.buffers[id].size, sizes_) * size_of(program_.buffers[id].type);
  }

  [[nodiscard]] int swizzle_of(ir::BufferId id) const {
    const TensorId tensor = program_.buffers[id].tensor;
    return tensor ? lowered_.tensors[tensor].swizzled_row_bytes : 0;
  }

  /// `3 stages of 32 KB`
  [[nodiscard]] std::string size_text(ir::BufferId id) const {
    const int stages = program_.buffers[id].stages;
    return stages > 1 ? cat(stages, " stages of ", byte_count(bytes_of(id) / stages))
                      : byte_count(bytes_of(id));
  }

  [[nodiscard]] std::vector<Origin> origins_of(ir::BufferId id) const {
    const ir::Buffer& buffer = program_.buffers[id];
    const TensorId tensor = buffer.tensor ? buffer.tensor : buffer.origin.tensor;
    return tensor ? std::vector<Origin>{{tensor}} : std::vector<Origin>();
  }

  float paint_gauge() {
    const int64_t limit = target_.max_shared_per_block;
    const auto peak = static_cast<int64_t>(peak_of(live_shared_bytes(timeline_, program_, sizes_)));
    const std::string title = cat("Shared memory: ", byte_count(total_), " of ", byte_count(limit));
    const std::string remark =
        total_ > limit   ? cat(byte_count(total_ - limit), " more than ", target_.name, " allows a block")
        : slots_.empty() ? "it uses none"
                         : cat("at most ", byte_count(peak), " live",
                               mbarriers_ > 0 ? "; " + count_of(mbarriers_, "mbarrier") : "");
    picture_.summary = cat(title, ", ", remark);
    const float top = sketch_.heading(picture_margin, picture_margin, right_, title, remark,
                                      {13, total_ > limit ? Tone::Bad : Tone::Card, true}) +
                      2;
    const float scale = (right_ - picture_margin) / static_cast<float>(std::max(total_, limit));
    const auto part = [&](int64_t offset, int64_t bytes) {
      return Rect{picture_margin + (static_cast<float>(offset) * scale), top,
                  static_cast<float>(bytes) * scale, 18};
    };
    sketch_.fill(part(0, limit), Tone::Card, 0, 3);
    for (const Slot& slot : slots_) {
      const ir::Buffer& owner = program_.buffers[slot.buffers.front()];
      for (int stage = 0; stage < owner.stages; ++stage) {
        const Rect rect = part(slot.offset + (slot.bytes / owner.stages * stage), slot.bytes / owner.stages);
        sketch_.fill({rect.x, rect.y, std::max(rect.width - 1, 1.0F), rect.height}, tones_(owner.name), 0.45F,
                     2);
        if (!sketch_.centered(rect, owner.stages > 1 ? cat(owner.name, ' ', stage) : owner.name, {10}) &&
            owner.stages > 1)
          sketch_.centered(rect, cat(stage), {10});
      }
    }
    sketch_.outline(inset(part(0, limit), -1), total_ > limit ? Tone::Bad : Tone::Card,
                    total_ > limit ? 2 : 1, false, 3);
    return top + 24;
  }

  /// Eight rows of a swizzled tile, with a colour for each 16 bytes of a plain row.
  void paint_swizzle(Point corner, int row_bytes) {
    constexpr float cell = 4;
    for (int offset = 0; offset < 8 * row_bytes; offset += ir::matrix_row_bytes) {
      const auto place = static_cast<int>(ir::swizzled_offset(offset, row_bytes));
      const int row = place / row_bytes;
      const int piece = place % row_bytes / ir::matrix_row_bytes;
      sketch_.fill({corner.x + (cell * static_cast<float>(piece)),
                    corner.y + (cell * static_cast<float>(row)), cell, cell},
                   class_tone(offset % row_bytes / ir::matrix_row_bytes), 0.9F);
    }
  }

  void paint_name(const Slot& slot) {
    const ir::BufferId id = slot.buffers.front();
    const std::string& name = program_.buffers[id].name;
    const std::string swizzle = swizzle_of(id) > 0 ? cat(swizzle_of(id), " B swizzle") : "";
    const std::string reusers =
        slot.buffers.size() == 1
            ? ""
            : "then " + join(std::span(slot.buffers).subspan(1), ", ",
                             [&](ir::BufferId other) { return program_.buffers[other].name; });
    const float right = slot.rect.x - 4;
    float y = slot.rect.y + 7;
    sketch_.text({picture_margin, y}, right, name, {11, tones_(name), true});
    std::string tooltip = cat(name, " at byte ", slot.offset);
    for (const std::string& line : {size_text(id), reusers, swizzle}) {
      if (line.empty()) continue;
      tooltip += ", " + line;
      if (y + 18 <= slot.rect.bottom())
        sketch_.text({picture_margin, y += 13}, right, line, {10, Tone::Canvas});
    }
    if (swizzle_of(id) > 0 && swizzle_of(id) <= 128 && y + 44 <= slot.rect.bottom())
      paint_swizzle({picture_margin, y + 10}, swizzle_of(id));
    sketch_.add({{picture_margin - 2, slot.rect.y, right - picture_margin, slot.rect.height},
                 origins_of(id),
                 -1,
                 "shared/" + name,
                 tooltip});
  }

  void paint_life(const Life& life, const Slot& slot,
                  std::map<std::pair<ir::BufferId, int>, float>& painted) {
    const ir::Buffer& buffer = program_.buffers[life.buffer];
    const float height = slot.rect.height * static_cast<float>(bytes_of(life.buffer)) /
                         static_cast<float>(slot.bytes) / static_cast<float>(buffer.stages);
    const float top = slot.rect.y + (height * static_cast<float>(life.stage)) + 1;
    const auto rect_of = [&](double begin, double end) {
      return picture_.axis.rect_of(begin, end, top, std::max(height - 2, 1.0F));
    };
    Rect whole = rect_of(life.begin, life.end);
    float& until = painted[{life.buffer, life.stage}];
    if (whole.right() < until + 1.5F) return;
    until = whole.right();
    whole.width = std::max(whole.width, 1.0F);
    const Tone tone = tones_(buffer.name);
    sketch_.fill(whole, tone, whole.width < 4 ? waiting_shade : filling_shade, 2);
    if (whole.width < 4) return;
    const Rect read = rect_of(life.first_read, life.end);
    sketch_.fill(rect_of(life.filled, life.end), tone, waiting_shade);
    sketch_.fill(read, tone, reading_shade);
    const std::string name = buffer.stages > 1 ? cat("stage ", life.stage) : buffer.name;
    sketch_.centered(whole, name, {10});
    sketch_.add({whole, origins_of(life.buffer), -1, "life/" + buffer.name,
                 cat(buffer.stages > 1 ? cat(name, " of ", buffer.name) : name, ", ",
                     byte_count(bytes_of(life.buffer) / buffer.stages), "\nfilled in ",
                     estimated_duration_text(life.filled - life.begin), ", waits ",
                     estimated_duration_text(life.first_read - life.filled), ", and is read for ",
                     estimated_duration_text(life.end - life.first_read))});
  }

  float paint_shared(float top, float room) {
    const auto least_of = [&](const Slot& slot) {
      return std::max(least_slot_height,
                      6 * static_cast<float>(program_.buffers[slot.buffers.front()].stages));
    };
    float spare = room;
    for (const Slot& slot : slots_) spare -= least_of(slot) + 3;
    float y = top;
    for (Slot& slot : slots_) {
      const float share = std::max(spare, 0.0F) * static_cast<float>(slot.bytes) / static_cast<float>(total_);
      const float most = 64 * static_cast<float>(program_.buffers[slot.buffers.front()].stages);
      slot.rect = {picture_.axis.left, y, right_ - picture_.axis.left,
                   std::floor(std::max(std::min(least_of(slot) + share, most), least_of(slot)))};
      sketch_.fill(slot.rect, Tone::Card, 0, 3);
      paint_name(slot);
      y = slot.rect.bottom() + 3;
    }
    picture_.axis.paint(sketch_, top, y - 3);
    std::map<std::pair<ir::BufferId, int>, float> painted;
    for (const Life& life : timeline_.shared) {
      if (!picture_.axis.shows(life.begin, life.end)) continue;
      const auto slot = std::ranges::find_if(
          slots_, [&](const Slot& one) { return std::ranges::contains(one.buffers, life.buffer); });
      if (slot != slots_.end()) paint_life(life, *slot, painted);
    }
    float x = picture_.axis.left;
    for (const auto& [shade, words] :
         {std::pair(filling_shade, "being filled"), {waiting_shade, "full"}, {reading_shade, "being read"}}) {
      sketch_.fill({x, y + 4, 14, 10}, Tone::Class0, shade, 2);
      x = sketch_.text({x + 18, y + 9}, right_, words, quiet_style) + 12;
    }
    if (x + 150 < right_) sketch_.right_aligned({right_, y + 9}, "times are predicted", quiet_style);
    return y + text_height;
  }

  /// The arrays of one name, and when they are live.
  struct Band {
    ir::BufferId buffer;
    std::vector<float> registers;  ///< In each column of the picture.
    double live = 0;
  };

  [[nodiscard]] std::vector<Band> bands_of(size_t columns) const {
    std::map<std::string, Band> named;
    const TimeWindow& window = picture_.axis.window;
    const auto column_of = [&](double time) {
      return static_cast<size_t>(std::lround(std::clamp((time - window.begin) / window.length(), 0.0, 1.0) *
                                             static_cast<double>(columns)));
    };
    for (const Life& life : timeline_.registers) {
      const ir::Buffer& buffer = program_.buffers[life.buffer];
      Band& band = named.try_emplace(buffer.name, life.buffer).first->second;
      band.registers.resize(columns);
      band.live += life.end - life.begin;
      const auto registers = static_cast<float>(timeline::registers_of(buffer));
      for (size_t column = column_of(life.begin), end = column_of(life.end); column < end; ++column)
        band.registers[column] += registers;
    }
    std::vector<Band> bands;
    bands.reserve(named.size());
    for (auto& [name, band] : named) bands.push_back(std::move(band));
    // Those that stay lie at the bottom, so that the others move least.
    std::ranges::stable_sort(bands, std::greater(), &Band::live);
    return bands;
  }

  void paint_band(const Band& band, const Rect& plot, float scale, std::vector<float>& below) {
    const ir::Buffer& buffer = program_.buffers[band.buffer];
    const size_t columns = below.size();
    const float step = plot.width / static_cast<float>(columns);
    for (size_t first = 0, end = 1; first < columns; first = end++) {
      const float own = band.registers[first];
      while (end < columns && band.registers[end] == own && (own == 0 || below[end] == below[first])) ++end;
      if (own == 0) continue;
      const Rect rect{plot.x + (step * static_cast<float>(first)),
                      plot.bottom() - ((below[first] + own) * scale), step * static_cast<float>(end - first),
                      own * scale};
      sketch_.fill({rect.x, rect.y, rect.width, rect.height > 4 ? rect.height - 1 : rect.height},
                   tones_(buffer.name), 0.45F);
      if (!sketch_.centered(rect, cat(buffer.name, ' ', own), {10}))
        sketch_.centered(rect, buffer.name, {10});
      if (rect.width >= 3) {
        sketch_.add({rect, origins_of(band.buffer), -1, "registers/" + buffer.name,
                     cat(buffer.name, ": ", buffer.size.constant(), " of ", name_of(buffer.type), " in ",
                         count_of(std::llround(own), "register"))});
      }
    }
    for (size_t column = 0; column < columns; ++column) below[column] += band.registers[column];
  }

  float paint_registers(float top, float height) {
    const auto peak = static_cast<float>(peak_of(live_registers(timeline_, program_)));
    const std::string title = cat("Registers: at most ", peak, " live");
    const std::string remark = peak > most_registers
                                   ? "more than a thread can have, so some spill"
                                   : "of the first thread, without addresses and temporaries";
    picture_.summary += cat('\n', title, ", ", remark);
    const float y =
        sketch_.heading(picture_margin, top, right_, title, remark, title_style) + (slots_.empty() ? 18 : 2);
    const Rect plot{picture_.axis.left, y, right_ - picture_.axis.left, top + height - y};
    const float scale = plot.height / std::max(peak * 1.08F, 8.0F);
    sketch_.fill(plot, Tone::Card, 0, 3);
    if (slots_.empty()) picture_.axis.paint(sketch_, plot.y, plot.bottom());
    std::vector<float> below(static_cast<size_t>(plot.width / 2));
    std::vector<Band> bands = bands_of(below.size());
    for (const Band& band : bands) paint_band(band, plot, scale, below);
    if (peak > most_registers) {
      const float limit = plot.bottom() - (most_registers * scale);
      sketch_.line({plot.x, limit}, {plot.right(), limit}, Tone::Bad, 1.5F, true);
    }
    const auto size_of = [&](const Band& band) {
      return timeline::registers_of(program_.buffers[band.buffer]);
    };
    std::ranges::stable_sort(bands, std::greater(), size_of);
    bands.resize(std::min(bands.size(), static_cast<size_t>(plot.height / 14)));
    float row = plot.y - 7;
    for (const Band& band : bands) {
      const std::string& name = program_.buffers[band.buffer].name;
      sketch_.text({picture_margin, row += 14}, plot.x - 30, name, {10, tones_(name)});
      sketch_.right_aligned({plot.x - 6, row}, cat(size_of(band)), {10, Tone::Canvas});
    }
    return plot.bottom();
  }

  const timeline::Timeline& timeline_;
  const Lowered& lowered_;
  const ir::Program& program_;
  const SizeValues& sizes_;
  const Target& target_;
  const TimePictureOptions& options_;
  NameTones tones_;
  float right_;
  int64_t total_ = 0;
  int64_t mbarriers_ = 0;
  std::vector<Slot> slots_;
  Sketch sketch_;
  TimePicture picture_;
};

}  // namespace

TimePicture memory_picture(const timeline::Timeline& timeline, const Lowered& lowered,
                           const SizeValues& sizes, const Target& target, const TimePictureOptions& options) {
  return MemoryPainter(timeline, lowered, sizes, target, options).paint();
}

}  // namespace fusescope::viz
