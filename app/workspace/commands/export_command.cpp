#include "base/files.h"
#include "export/standalone.h"
#include "formats/nvfuser/export.h"
#include "kernel/what_if.h"
#include "viz/export.h"
#include "viz/fusion_graph.h"
#include "viz/heat_picture.h"
#include "workspace/commands/words.h"
#include "workspace/session.h"
#include "workspace/views/make_code_view.h"
#include "workspace/views/numerics_view.h"
#include "workspace/views/picture_view.h"
#include "workspace/views/select.h"

namespace fusescope {
namespace {

using Contents = std::function<Result<std::string>(const Progress&)>;

Contents standalone_kernels(std::string_view what, const Compilation& compilation) {
  const Standalone kind = what == "torch"  ? Standalone::Torch
                          : what == "cuda" ? Standalone::Cuda
                                           : Standalone::CudaWithMain;
  return [kind, compilation](const Progress& progress) {
    return export_standalone(kind, compilation, progress);
  };
}

/// Takes from the session all that it needs, so that it can run as a job.
Result<Contents> plan_export(Session& session, const std::string& what, const std::string& path) {
  if (what == "deps") {
    return viz::image_format_of(path).transform([&](viz::ImageFormat format) -> Contents {
      return
          [graph = plan_dependence_graph(session), format, theme = session.settings.theme](const Progress&) {
            return graph().and_then(
                [&](const viz::Graph& made) { return viz::export_graph(made, format, theme); });
          };
    });
  }
  if (session.document.loops) return bad_command("not-a-fusion", "a `.loops` file has only `deps` to export");
  const History& history = session.document.history;
  const auto compilation = std::make_shared<const Compilation>(
      session.compilation_of(history.current)->with_hand_edit(session.hand_edit()));
  if (what == "cuda" || what == "cuda_main" || what == "torch") return standalone_kernels(what, *compilation);
  const std::string mark = compilation->lowered() ? broken_mark(compilation->lowered()->program) : "";
  if (what == "json" || what == "nvfuser") {
    if (!mark.empty())
      return bad_command("broken-kernel",
                         "a fusion file cannot hold what is switched off; `restore` it first");
    // Only a history has room for an edit.
    if (what == "json" && session.hand_edit())
      return [text = document_text(session.document, session.replay.refused())](const Progress&) {
        return text;
      };
    return [file = branch_file(session.document, session.replay.refused()), what](const Progress&) {
      return what == "json" ? to_json(file) : nvfuser::export_script(file);
    };
  }
  if (const Result<CodeKind> kind = code_kind_named(what)) {
    return [compilation, kind = *kind,
            &cache = session.simulations.compile_cache()](const Progress& progress) -> Result<std::string> {
      CodeView view = code_view_of(*compilation, kind, cache, progress);
      if (view.failure) return std::unexpected(*view.failure);
      return std::move(view.listing.text);
    };
  }
  if (const std::optional<viz::Picture> picture = viz::picture_names.find(what)) {
    refresh(session);
    return [facts = plan_picture(session, *picture), path, theme = session.settings.theme](const Progress&) {
      return viz::picture_file(facts(), path, theme);
    };
  }
  const Result<viz::ImageFormat> format = viz::image_format_of(path);
  if (!format) return std::unexpected(format.error());
  refresh(session);
  if (what == "heat") {
    const std::shared_ptr<const NumericsView> view = session.shown.numerics;
    if (!view || !view->heat)
      return bad_command("no-heat-map", "there is no heat map yet; `heat T` draws one");
    return [view, format = *format, theme = session.settings.theme](const Progress&) {
      return viz::export_heat_map(*view->study, *view->heat, format, theme);
    };
  }
  const NodeId parent = history.nodes.at(history.current).parent;
  return [compilation, mark, domains = what == "domains", format = *format,
          options = session.shown.graph_options, theme = session.settings.theme,
          before = parent ? session.replay[parent].schedule : nullptr](const Progress&) {
    const Schedule& schedule = *compilation->schedule();
    viz::Graph graph = domains ? viz::domain_graph(schedule, options, before.get())
                               : viz::fusion_graph(schedule, compilation->lowered().get(), options.focus);
    if (!mark.empty()) graph.caption.insert(0, mark + ". ");
    return viz::export_graph(graph, format, theme);
  };
}

/// `stamp` is that of the file which it may replace, if any.
Result<void> write_export(const std::string& path, std::optional<int64_t> stamp, const std::string& bytes) {
  if (file_stamp(path) == stamp) return write_file(path, bytes);
  return bad_command("would-replace", cat(path, " was changed by something else meanwhile; export again"));
}

/// A fusion file keeps its own sizes, and all else is exported as it is shown.
std::string borrowed_sizes_text(const Document& document, std::string_view what) {
  if (document.own_sizes.empty() || what == "json" || what == "nvfuser") return "";
  return cat(" at the loaded data's sizes, ", sizes_text(document.fusion->size_values()),
             "; `unload` returns to ", sizes_text(document.own_sizes));
}

void start_writing(Session& session, const std::string& what, const std::string& path, Contents contents) {
  session.jobs.start(
      JobKind::Export, "Exporting " + what,
      [&session, path, stamp = file_stamp(path), sizes = borrowed_sizes_text(session.document, what),
       contents = std::move(contents)](const JobContext& job) {
        const Result<std::string> text = contents(job.progress);
        if (job.stop.stop_requested()) return;
        job.deliver(
            [&session, path, sizes, written = text.and_then(std::bind_front(write_export, path, stamp))] {
              if (!written) return session.fail(written.error());
              session.say(cat("Exported ", path, sizes));
            });
      });
}

}  // namespace

Result<void> start_export(Session& session, const std::string& what, const std::string& path) {
  if (path == session.file.path || is_same_file(path, session.file.path)) {
    return bad_command("export-over-document",
                       cat(path, " is the open file; export under another name, or use `save`"));
  }
  Result<Contents> contents = plan_export(session, what, path);
  if (!contents) return std::unexpected(contents.error());
  const auto write = [&session, what, path, contents = std::move(*contents)] {
    start_writing(session, what, path, contents);
    return Result<void>();
  };
  if (!file_exists(path)) return write();
  ask_to_replace(session, "That file exists", cat("Exporting would replace what ", path, " holds."), write);
  return {};
}

}  // namespace fusescope
