#include "gui/widgets/request_picture.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "gui/widgets/controls.h"
#include "workspace/views/access_view.h"

namespace fusescope::gui {
namespace {

struct PictureBox {
  ImVec2 min;
  ImVec2 max;

  [[nodiscard]] float width() const { return max.x - min.x; }
  [[nodiscard]] float centre() const { return (min.x + max.x) / 2; }
  /// `count` of its 32 columns.
  [[nodiscard]] PictureBox columns(int64_t first, int count) const {
    const auto edge = [&](int64_t column) {
      return std::round(min.x + width() * static_cast<float>(column) / 32);
    };
    return {{edge(first), min.y}, {edge(first + count) - 1, max.y}};
  }
  [[nodiscard]] bool is_hovered() const {
    return ImGui::IsWindowHovered() && ImGui::IsMouseHoveringRect(min, {max.x + 1, max.y + 1});
  }
};

/// A sector has 32 bytes and a wavefront 32 banks, so both are drawn as a row of 32 columns.
class RequestPicture {
 public:
  RequestPicture(Ui& ui, const AccessView& view)
      : ui_(ui),
        look_(ui.look),
        view_(view),
        request_(view.request.request),
        cost_(cost_of(request_)),
        shared_(request_.memory == Memory::Shared),
        list_(ImGui::GetWindowDrawList()),
        corner_(ImGui::GetCursorScreenPos()),
        width_(ImGui::GetContentRegionAvail().x),
        gutter_(text_extent("bank").x + ui.px(6)) {}

  void draw(float height) {
    const float left = corner_.x + gutter_;
    const float right = corner_.x + width_;
    const float cell = std::clamp(std::floor((right - left) / warp_size), ui_.px(15), ui_.px(24));
    lanes_ = {{left, corner_.y}, {right, corner_.y + cell}};
    const float wires = std::clamp(std::floor(height / 7), ui_.px(18), ui_.px(70));
    float top = lanes_.max.y + (shared_ ? wires : ui_.px(10));
    if (shared_) {
      banks_ = {{left, top}, {right, top + ui_.px(13)}};
      top = banks_.max.y + ui_.px(1);
    }
    place_rows({{left, top}, {right, corner_.y + height}}, cell + ui_.px(4));
    for (int lane = 0; lane < warp_size; ++lane) {
      if (lanes_.columns(lane, 1).is_hovered() || (request_.has(lane) && cell_of(lane).is_hovered()))
        hovered_ |= 1U << lane;
    }
    draw_rows();
    draw_lanes();
    ImGui::Dummy({width_, (rows_.empty() ? top : rows_.back().max.y) - corner_.y});
    ui_.probe.item("access/picture", request_text(request_));
    if (hovered_ != 0) explain_hovered();
  }

 private:
  /// Sectors stand side by side where that keeps them tall enough to read. Banks must line up.
  void place_rows(PictureBox room, float tallest) {
    const int count = cost_.transactions;
    int across = 1;
    const auto pitch = [&] {
      const int down = (count + across - 1) / across;
      return std::floor((room.max.y - room.min.y) / static_cast<float>(std::max(down, 1)));
    };
    while (!shared_ && across < 4 && pitch() < ui_.px(15)) across *= 2;
    const float step = std::clamp(pitch(), ui_.px(3), tallest);
    const float label = shared_ || room.width() / static_cast<float>(across) < ui_.px(190) ? 0 : ui_.px(66);
    labelled_ = label > 0;
    const float slot = (room.width() + ui_.px(6)) / static_cast<float>(across);
    for (int k = 0; k < count; ++k) {
      const int down = k / across;
      const ImVec2 at(room.min.x + slot * static_cast<float>(k % across),
                      room.min.y + step * static_cast<float>(down));
      rows_.push_back(
          {at, {at.x + slot - ui_.px(6) - label, at.y + step - (step > ui_.px(12) ? ui_.px(2) : 1)}});
    }
  }

  [[nodiscard]] int64_t column_of(int lane) const {
    return (request_.address[lane] >> (shared_ ? std::countr_zero(unsigned{bank_bytes}) : 0)) & 31;
  }
  [[nodiscard]] int columns_a_lane() const {
    return shared_ ? std::max(request_.bytes / bank_bytes, 1) : request_.bytes;
  }
  [[nodiscard]] PictureBox cell_of(int lane) const {
    return rows_[cost_.served_by[lane]].columns(column_of(lane), columns_a_lane());
  }

  /// Whether the lane has to wait for another of its group that uses the same bank.
  [[nodiscard]] bool waits(int lane) const {
    if (!shared_) return false;
    const int group = lanes_in_a_group(request_);
    for (int other = lane / group * group; other < lane; ++other) {
      if (request_.has(other) && cost_.served_by[other] < cost_.served_by[lane]) return true;
    }
    return false;
  }

  /// In the middle of the box, smaller if need be, or not at all. One digit is no larger than two.
  void label(PictureBox box, ImU32 color, const std::string& content) const {
    const ImVec2 extent = text_extent(content);
    const float room = std::max(box.width(), lanes_.width() / warp_size - 1) - 1;
    const float scale = std::min(
        {1.0F, room / std::max(extent.x, text_extent("31").x), (box.max.y - box.min.y + 2) / extent.y});
    if (extent.x * scale > box.width() + 1) return;
    if (scale < 0.66F) return;
    const float size = std::floor(ImGui::GetFontSize() * scale);
    const float shrunk = size / ImGui::GetFontSize();
    list_->AddText(nullptr, size,
                   {std::round(box.centre() - extent.x * shrunk / 2),
                    std::round((box.min.y + box.max.y - extent.y * shrunk) / 2)},
                   color, content.c_str());
  }

  void caption(float top, float bottom, std::string_view content) const {
    const ImVec2 extent = text_extent(content);
    paint_text({corner_.x + gutter_ - ui_.px(5) - extent.x, std::round((top + bottom - extent.y) / 2)},
               look_.quiet, content);
  }

  void draw_rows() const {
    const bool wastes_bytes = !shared_ && cost_.transactions > cost_.ideal;
    float last_caption = 0;
    for (size_t k = 0; k < rows_.size(); ++k) {
      const PictureBox& row = rows_[k];
      int first = 0;
      while (!request_.has(first) || cost_.served_by[first] != k) ++first;
      const std::string start =
          cat("+", grouped_digits(request_.address[first] / sector_bytes * sector_bytes - origin()));
      list_->AddRectFilled(
          row.min, row.max,
          wastes_bytes ? with_alpha(look_.line(Tone::Bad), 0.25F) : with_alpha(look_.control, 0.6F));
      ui_.probe.area(cat("access/transaction/", k + 1), row.min, row.max, shared_ ? "" : start,
                     {.faulty = wastes_bytes || waits(first)});
      if (labelled_) {
        paint_text_within(
            {row.max.x + ui_.px(4), std::round((row.min.y + row.max.y - ImGui::GetFontSize()) / 2)},
            row.max.x + ui_.px(70), look_.quiet, start);
      }
      const bool starts_line = row.min.x == rows_[0].min.x;
      const bool is_round = row.max.y - row.min.y > ui_.px(11) || (k + 1) % 8 == 0;
      if (starts_line && is_round && row.min.y - last_caption >= ui_.px(11)) {
        caption(row.min.y, row.max.y, cat(k + 1));
        last_caption = row.min.y;
      }
    }
    if (!shared_) return;
    caption(banks_.min.y, banks_.max.y, "bank");
    for (int bank = 0; bank < bank_count; ++bank) label(banks_.columns(bank, 1), look_.quiet, cat(bank));
  }

  /// The address of the first sector.
  [[nodiscard]] int64_t origin() const {
    int lane = 0;
    while (!request_.has(lane) || cost_.served_by[lane] != 0) ++lane;
    return request_.address[lane] / sector_bytes * sector_bytes;
  }

  void draw_lanes() const {
    caption(lanes_.min.y, lanes_.max.y, "lane");
    for (int lane = 0; lane < warp_size; ++lane) {
      const PictureBox own = lanes_.columns(lane, 1);
      const bool active = request_.has(lane);
      const bool hovered = (hovered_ >> lane & 1) != 0;
      const bool late = active && waits(lane);
      ui_.probe.area(cat("access/lane/", lane), own.min, own.max, active ? place_text(lane) : "idle",
                     {.faulty = late});
      const ImU32 color = hovered ? look_.accent : look_.line(late ? Tone::Bad : Tone::Good);
      list_->AddRectFilled(own.min, own.max,
                           active ? mix(look_.pane, color, 0.35F) : with_alpha(look_.control, 0.5F),
                           ui_.px(2));
      label(own, active ? look_.text : with_alpha(look_.quiet, 0.6F), cat(lane));
      if (!active) continue;
      const PictureBox cell = cell_of(lane);
      if (shared_ || hovered) {
        list_->AddLine({own.centre(), own.max.y}, {cell.centre(), shared_ ? banks_.min.y : cell.min.y},
                       with_alpha(color, hovered ? 1 : 0.55F), ui_.px(hovered ? 2 : 1));
      }
      draw_cell(lane, cell, color);
    }
  }

  /// Once for all the lanes that share it.
  void draw_cell(int lane, PictureBox cell, ImU32 color) const {
    int sharers = 0;
    for (int other = 0; other < warp_size; ++other) {
      if (!request_.has(other) || cost_.served_by[other] != cost_.served_by[lane] ||
          column_of(other) != column_of(lane))
        continue;
      if (other < lane) return;
      if ((hovered_ >> other & 1) != 0) color = look_.accent;
      ++sharers;
    }
    list_->AddRectFilled(cell.min, cell.max, color);
    label(cell, look_.pane, sharers > 1 ? cat("×", sharers) : cat(lane));
  }

  [[nodiscard]] std::string place_text(int lane) const {
    const int64_t column = column_of(lane);
    const int number = cost_.served_by[lane] + 1;
    const std::string columns =
        columns_a_lane() == 1 ? cat(' ', column) : cat("s ", column, " to ", column + columns_a_lane() - 1);
    return cat(view_.elements[lane], shared_ ? cat(": bank", columns, ", wavefront ", number)
                                             : cat(": byte", columns, " of sector ", number));
  }

  void explain_hovered() const {
    constexpr int most_listed = 8;
    if (!ImGui::BeginTooltip()) return;
    int listed = 0;
    for (int lane = 0; lane < warp_size && listed < most_listed; ++lane) {
      if ((hovered_ >> lane & 1) == 0) continue;
      ++listed;
      paragraph(ui_,
                request_.has(lane)
                    ? cat("Lane ", lane, ", thread (", join(view_.request.threads[lane], ", "), "), ",
                          request_.writes ? "writes " : "reads ", request_.bytes, " B at ", place_text(lane))
                    : cat("Lane ", lane, " takes no part."),
                look_.text);
    }
    if (const int rest = std::popcount(hovered_) - listed; rest > 0)
      paragraph(ui_, cat("and ", rest, " more"), look_.quiet);
    ImGui::EndTooltip();
  }

  Ui& ui_;
  const Look& look_;
  const AccessView& view_;
  const WarpRequest& request_;
  RequestCost cost_;
  bool shared_;
  ImDrawList* list_;
  ImVec2 corner_;
  float width_;
  float gutter_;
  PictureBox lanes_;
  PictureBox banks_;
  std::vector<PictureBox> rows_;  ///< One for each transaction.
  bool labelled_ = false;         ///< Sectors have room for their offsets.
  uint32_t hovered_ = 0;
};

}  // namespace

void draw_request_picture(Ui& ui, const AccessView& view, float height) {
  const UseFace face(ui.look, Face::Small);
  RequestPicture(ui, view).draw(height - ImGui::GetTextLineHeightWithSpacing());
  if (view.request.request.active == 0) return;
  paragraph(ui,
            view.access().memory == Memory::Shared
                ? "A row is a wavefront. A lane that waits for its bank is red."
                : "A bar is a sector of 32 bytes. The green ones are used.",
            ui.look.quiet);
}

}  // namespace fusescope::gui
