// Picks a file to open, or a place to write one.
#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "formats/loops_file.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/rows.h"
#include "gui/widgets/submission.h"
#include "workspace/document/config_folder.h"

namespace fusescope::gui {
namespace {

namespace fs = std::filesystem;

class FileDialog final : public Panel {
 public:
  void draw(Ui& ui) override {
    if (std::optional<FileRequest> request = take(ui.shell.file)) {
      request_ = std::move(*request);
      name_ = request_.name;
      submission_ = {};
      const std::string& document = ui.snapshot.document.path;
      enter(!document.empty() ? fs::path(document).parent_path() : folder_.empty() ? fs::path(".") : folder_);
      ImGui::OpenPopup("file");
    }
    if (!begin_dialog(ui, "file", request_.title, 620)) return;
    if (button(ui, "file/up", "↑ Up", {.enabled = folder_.has_relative_path()})) enter(folder_.parent_path());
    ImGui::SameLine();
    paragraph(ui, folder_.string(), ui.look.quiet, "file/folder");
    ImGui::BeginChild("entries", {0, std::min(ui.px(290), ImGui::GetIO().DisplaySize.y * 0.45F)},
                      ImGuiChildFlags_Borders);
    bool entered = draw_entries(ui);
    ImGui::EndChild();
    if (take(focus_)) ImGui::SetKeyboardFocusHere();
    entered |= text_field(ui, "file/name", "A name, or a whole path", name_, -1,
                          ImGuiInputTextFlags_EnterReturnsTrue | ImGuiInputTextFlags_AutoSelectAll);

    const bool writing = !request_.name.empty();
    const fs::path path = absolute_path(name_.starts_with("~/") ? name_ : (folder_ / name_).string());
    std::error_code ignored;
    const bool is_folder = fs::is_directory(path, ignored);
    const bool exists = !is_folder && fs::exists(path, ignored);
    if (entered && is_folder) {
      enter(path);
      name_ = request_.name;
    }
    // Enter alone never overwrites a file: that takes the button, which then says so.
    const bool is_own = path == ui.snapshot.document.path && request_.command.action == Action::Save;
    const bool replacing = writing && file_exists(path) && !is_own;
    if (replacing)
      paragraph(ui, "That file exists. Press Replace to write over it.", ui.look.warning, "file/warning");
    if (submission_.follow(ui, "file/error")) focus_ = true;
    if (dialog_buttons(ui, "file",
                       replacing ? "Replace"
                       : writing ? "Save"
                                 : "Open",
                       entered && !replacing, !is_folder && (writing || exists))) {
      Command whole = request_.command;
      whole.arguments.push_back(path.string());
      // The workspace asks before it replaces a file, and the button has answered that.
      if (submission_.send(ui, to_string(whole)) && replacing) ui.submit("answer replace");
    }
    ImGui::EndPopup();
  }

 private:
  struct Entry {
    bool is_file = false;
    std::string name;

    auto operator<=>(const Entry&) const = default;
  };

  void enter(const fs::path& folder) {
    folder_ = absolute_path(folder.string());
    if (!folder_.has_filename()) folder_ = folder_.parent_path();
    focus_ = true;
    entries_.clear();
    std::error_code error;
    for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      std::error_code ignored;
      std::string name = entry->path().filename().string();
      if (!name.starts_with('.')) entries_.push_back({!entry->is_directory(ignored), std::move(name)});
    }
    failure_ = error ? error.message() : "";
    std::ranges::sort(entries_);
  }

  /// True when a file is double-clicked.
  bool draw_entries(Ui& ui) {
    if (entries_.empty()) {
      empty_state(ui, "file/empty", failure_.empty() ? "This folder is empty" : "This folder cannot be read",
                  failure_);
      return false;
    }
    bool chosen = false;
    std::optional<fs::path> next_folder;
    const EvenRows rows(ui, entries_.size(), ui.px(21));
    rows.for_each([&](size_t i, bool) {
      const Entry& entry = entries_[i];
      if (row_button(ui, cat("file/entry/", entry.name), entry.name, ui.px(21),
                     {.selected = entry.name == name_})) {
        if (entry.is_file) name_ = entry.name;
        if (!entry.is_file) next_folder = folder_ / entry.name;
      }
      chosen |=
          entry.name == name_ && ImGui::IsItemHovered() && ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left);
      const ImU32 ink = !entry.is_file ? ui.look.accent
                        : (request_.command.action == Action::Load
                               ? entry.name.ends_with(".npy")
                               : lower_case(entry.name).ends_with(".json") ||
                                     lower_case(entry.name).ends_with(".py") || is_loops_path(entry.name))
                            ? ui.look.text
                            : ui.look.quiet;
      paint_text_within({ImGui::GetItemRectMin().x + ui.px(4), ImGui::GetItemRectMin().y + ui.px(3)},
                        ImGui::GetItemRectMax().x, ink, cat(entry.name, entry.is_file ? "" : "/"));
    });
    if (next_folder) enter(*next_folder);
    return chosen;
  }

  FileRequest request_;
  Submission submission_;
  fs::path folder_;
  std::vector<Entry> entries_;  ///< Folders first.
  std::string failure_;
  std::string name_;
  bool focus_ = false;
};

}  // namespace

std::unique_ptr<Panel> make_file_dialog() { return std::make_unique<FileDialog>(); }

}  // namespace fusescope::gui
