#include "debug/stepping/state.h"

#include <algorithm>

#include "base/text.h"
#include "reference/value_text.h"

namespace fusescope {
namespace {

std::string elements_text(const BufferValues& buffer, int64_t begin, int64_t end) {
  std::string text;
  for (int64_t at = begin; at < end; ++at) text += cat(at == begin ? "" : " ", buffer.text_of(at));
  return text;
}

std::string buffer_summary(const BufferValues& buffer) {
  constexpr int64_t most_shown = 8;
  const int64_t size = std::ssize(buffer.writers);
  if (size == 1) return cat("\n  ", buffer.name, " = ", buffer.text_of(0));
  const auto written = std::ranges::count_if(buffer.writers, [](int16_t writer) { return writer >= 0; });
  return cat("\n  ", buffer.name, "[", size, "] = ", elements_text(buffer, 0, std::min(size, most_shown)),
             size > most_shown ? cat(" ... (", written, " written)") : "");
}

std::string whole_buffer_text(const BufferValues& buffer) {
  const int64_t size = std::ssize(buffer.writers);
  if (size == 1) return cat(buffer.name, " = ", buffer.text_of(0));
  const int64_t row = buffer.row_length > 0 ? buffer.row_length : 8;
  std::vector<std::string> rows;
  for (int64_t at = 0; at < size; at += row)
    rows.push_back(cat(buffer.name, "[", at, "]: ", elements_text(buffer, at, std::min(at + row, size))));
  return join(rows, "\n");
}

std::string index_text(const IndexValue& index) { return cat(index.name, " = ", index.value); }

}  // namespace

std::string BufferValues::text_of(int64_t element) const {
  return writers[element] == unwritten   ? "-"
         : writers[element] == in_flight ? "~"
                                         : element_text(values, element);
}

std::string DebugState::thread_name() const {
  return cat("thread ", position_text(id.thread, launch.block()), " of block ",
             position_text(id.block, launch.grid()));
}

std::string stop_text(const DebugState& state) {
  if (!state.has_thread) return state.reason;
  std::string text =
      cat(state.reason, state.reason.empty() ? "" : "\n", state.thread_name(), " ", state.activity);
  if (state.condition) text += cat("\n  the condition is ", *state.condition ? "true" : "false");
  for (const StatementAccess& access : state.accesses) {
    if (access.memory != Memory::Local) text += cat("\n  ", access.text);
  }
  return text;
}

std::string variables_text(const DebugState& state) {
  std::string text = cat("indices:\n  ", join(state.indices, ", ", index_text));
  if (!state.registers.empty()) text += cat("\nregisters:", join(state.registers, "", buffer_summary));
  if (!state.shared.empty()) text += cat("\nshared memory:", join(state.shared, "", buffer_summary));
  return text;
}

Result<std::string> variable_text(const DebugState& state, std::string_view name) {
  // The innermost of a name hides the others.
  std::string found;
  std::vector<std::string> names;
  for (const auto* indices : {&state.unlisted, &state.indices}) {
    for (const IndexValue& index : *indices) {
      if (names.emplace_back(index.name) == name) found = index_text(index);
    }
  }
  for (const auto* buffers : {&state.shared, &state.registers}) {
    for (const BufferValues& buffer : *buffers) {
      if (names.emplace_back(buffer.name) == name) found = whole_buffer_text(buffer);
    }
  }
  if (!found.empty()) return found;
  return std::unexpected(Diagnostic{.code = "unknown-variable",
                                    .message = cat("no index, register or shared buffer `", name,
                                                   "` is in scope here", did_you_mean(name, names)),
                                    .notes = {cat("in scope: ", join(names, ", "))}});
}

}  // namespace fusescope
