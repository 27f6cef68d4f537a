#include "gui/widgets/buffer_grid.h"

#include <algorithm>

#include "gui/widgets/controls.h"
#include "gui/widgets/rows.h"
#include "reference/value_text.h"

namespace fusescope::gui {
namespace {

const StatementAccess* access_to(const DebugState& state, const BufferValues& buffer, int64_t element) {
  const StatementAccess* found = nullptr;
  for (const StatementAccess& access : state.accesses) {
    if (access.buffer == buffer.buffer && element >= access.element &&
        element < access.element + access.count)
      found = &access;
  }
  return found;
}

std::string brief_text(const BufferValues& buffer, int64_t element) {
  if (buffer.writers[element] < 0 || !is_float(buffer.values.dtype)) return buffer.text_of(element);
  const std::string text = rounded_text(buffer.values.real(element), 4);
  return text.size() > 8 ? rounded_text(buffer.values.real(element), 2) : text;
}

std::string cell_tip(const BufferValues& buffer, const DebugState& state, int64_t element, bool shared) {
  const int16_t writer = buffer.writers[element];
  return cat(buffer.name, '[', element, ']',
             writer == BufferValues::unwritten   ? " has not been written"
             : writer == BufferValues::in_flight ? " is waiting for an async copy"
                                                 : cat(" = ", buffer.text_of(element)),
             shared && writer >= 0 && writer != BufferValues::no_thread
                 ? cat(", written by thread ", position_text(writer, state.launch.block()))
                 : "",
             "\nClick to stop where it is written.");
}

}  // namespace

void draw_buffer_grid(Ui& ui, const std::string& name, const BufferValues& buffer, const DebugState& state,
                      bool shared, bool follow) {
  constexpr int64_t least_rows_in_view = 6;
  const UseFace face(ui.look, Face::Code);
  const ImGuiStyle& style = ImGui::GetStyle();
  const int64_t size = std::ssize(buffer.writers);
  const ImVec2 cell(text_extent("-0.12345 ").x, ImGui::GetTextLineHeight() + ui.px(1));
  const float label = text_extent(cat(size, ' ')).x;
  const float room = ImGui::GetContentRegionAvail().x - label - style.ScrollbarSize;
  const auto fitting =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(1.0F, room / cell.x))));
  const int64_t columns = buffer.row_length > 1 ? buffer.row_length : fitting;
  const int64_t row_count = (size + columns - 1) / columns;
  const float width = label + (cell.x * static_cast<float>(columns));
  // A long buffer takes up to half of the pane, with its heading.
  const int64_t most_rows_in_view =
      std::max(least_rows_in_view, as_integer(ImGui::GetWindowHeight() / 2 / cell.y) - 1);
  const float height = (cell.y * static_cast<float>(std::min(row_count, most_rows_in_view))) +
                       (width > room + label ? style.ScrollbarSize : 0);
  const float heading_top = ImGui::GetCursorScreenPos().y;
  ImGui::SetCursorPosY(ImGui::GetCursorPosY() + cell.y);
  ImGui::BeginChild(name.c_str(), {0, height + 1}, ImGuiChildFlags_None,
                    ImGuiWindowFlags_HorizontalScrollbar);
  const float first_column = ImGui::GetCursorScreenPos().x + label;
  const float view_left = ImGui::GetWindowPos().x;
  const float view_right =
      view_left + ImGui::GetWindowWidth() - (ImGui::GetScrollMaxY() > 0 ? style.ScrollbarSize : 0);
  // A number that is cut short reads as another number.
  const auto paint_whole = [&](ImVec2 min, ImU32 color, const std::string& text) {
    const float right = min.x + cell.x - ui.px(4);
    const float left = std::max(min.x, right - text_extent(text).x);
    if (left >= view_left && right <= view_right)
      paint_text_within({left, min.y}, min.x + cell.x, color, text);
  };
  {
    const EvenRows rows(ui, row_count, cell.y, width);
    ImDrawList* const list = ImGui::GetWindowDrawList();
    const auto touched = std::ranges::find(state.accesses, buffer.buffer, &StatementAccess::buffer);
    if (follow && touched != state.accesses.end() && touched->element >= 0 && touched->element < size) {
      rows.reveal(touched->element / columns);
      const float right = label + (cell.x * static_cast<float>((touched->element % columns) + 1));
      ImGui::SetScrollX(right < room ? 0 : right - (room / 2));
    }
    rows.for_each([&](size_t row, bool in_view) {
      const ImVec2 corner = rows.corner(row);
      const int64_t first = static_cast<int64_t>(row) * columns;
      if (in_view) paint_text(corner, ui.look.quiet, cat(first));
      for (int64_t element = first; element < std::min(first + columns, size); ++element) {
        const ImVec2 min(corner.x + label + (cell.x * static_cast<float>(element - first)), corner.y);
        const ImVec2 max(min.x + cell.x, min.y + cell.y);
        const StatementAccess* const access = access_to(state, buffer, element);
        if (ui.probe.enabled())
          ui.probe.area(cat(name, '/', element), min, max, buffer.text_of(element),
                        {.selected = access != nullptr});
        if (!in_view || !ImGui::IsRectVisible(min, max)) continue;
        if (shared && buffer.writers[element] == state.id.thread)
          list->AddRectFilled(min, max, ui.look.lit());
        if (access != nullptr)
          list->AddRect(min, max, access->writes ? ui.look.warning : ui.look.accent, ui.px(2), 0, ui.px(1));
        paint_whole(min, buffer.writers[element] < 0 ? ui.look.quiet : ui.look.text,
                    brief_text(buffer, element));
        ImGui::SetCursorScreenPos(min);
        if (ImGui::InvisibleButton(cat(element).c_str(), cell))
          ui.submit(to_string(command(Action::Watch, cat(buffer.name, '[', element, ']'))));
        if (ImGui::IsItemHovered()) item_tip(ui, cell_tip(buffer, state, element, shared));
      }
    });
  }
  ImGui::EndChild();
  const int64_t leftmost = std::max<int64_t>(as_integer((view_left - first_column) / cell.x), 0);
  for (int64_t column = leftmost; column < std::min(columns, size); ++column) {
    const ImVec2 min(first_column + (cell.x * static_cast<float>(column)), heading_top);
    if (min.x > view_right) break;
    paint_whole(min, ui.look.quiet, cat('+', column));
    ui.probe.area(cat(name, "/column/", column), min, {min.x + cell.x, min.y + cell.y}, cat('+', column));
  }
}

}  // namespace fusescope::gui
