// Makes the parts of the next snapshot that no longer follow from the document and the requests.
#include <algorithm>
#include <filesystem>

#include "base/hash.h"
#include "base/threads.h"
#include "viz/fusion_graph.h"
#include "viz/layout.h"
#include "workspace/document/given_inputs.h"
#include "workspace/session.h"
#include "workspace/views/access_view.h"
#include "workspace/views/debugger_view.h"
#include "workspace/views/highlight.h"
#include "workspace/views/knobs_view.h"
#include "workspace/views/make_code_view.h"
#include "workspace/views/next_view.h"
#include "workspace/views/numerics_view.h"
#include "workspace/views/outline.h"
#include "workspace/views/picture_view.h"
#include "workspace/views/select.h"
#include "workspace/views/what_if.h"

namespace fusescope {
namespace {

constexpr const char* previous_step = "the previous step";

template <class... Parts>
uint64_t digest(const Parts&... parts) {
  uint64_t hash = 1;
  ((hash = hash_mix(hash, static_cast<uint64_t>(parts))), ...);
  return hash;
}

/// Whether `made_from` had to change.
bool renew(uint64_t& made_from, uint64_t wanted) { return std::exchange(made_from, wanted) != wanted; }

/// The node before the current one's last step; none if there is no such step.
NodeId node_before(const Session& session) {
  const NodeId current = session.document.history.current;
  return session.replay[current].refusal ? NodeId() : session.document.history.nodes.at(current).parent;
}

std::shared_ptr<const Schedule> schedule_before(const Session& session) {
  const NodeId before = node_before(session);
  return before ? session.replay[before].schedule : nullptr;
}

/// Null for a node that is none.
auto printed_side_by_side(Session& session, std::array<NodeId, 2> nodes) {
  std::array<std::shared_ptr<const Compilation>, 2> made;
  parallel_for(nodes[1] ? 2 : 1, host_cores(),
               [&](int64_t side, int /*thread*/) { made[side] = session.compilation_of(nodes[side]); });
  parallel_for(nodes[1] ? 4 : 2, host_cores(), [&](int64_t part, int /*thread*/) {
    std::ignore = &(part % 2 == 0 ? made[part / 2]->cuda() : made[part / 2]->loops());
  });
  return made;
}

void mark_staleness(const Session& session, HistoryRow& row, const SizeValues& sizes) {
  const Timing& timing = *row.timing;
  std::vector<std::string> differences;
  if (session.shown.gpu.state == GpuStatus::State::Present && timing.card != session.shown.gpu.card) {
    row.staleness = Staleness::OtherCard;
    differences.push_back("on the " + timing.card);
  }
  if (timing.sizes != sizes) {
    row.staleness = timing.reduced ? Staleness::Reduced : Staleness::OtherSizes;
    differences.push_back(
        cat(timing.reduced ? "at reduced sizes (" : "at other sizes (", sizes_text(timing.sizes), ")"));
  }
  if (timing.data != description_of(session.shown.inputs.get())) {
    row.staleness = Staleness::OtherData;
    differences.push_back("with " + data_text(timing.data));
  }
  if (timing.subject != session.replay[row.id].subject_text()) {
    row.staleness = Staleness::Edited;
    differences.emplace_back("before an edit of its ops or steps");
  }
  if (!differences.empty()) row.timing_caveat = "measured " + join(differences, ", ");
}

std::vector<HistoryRow> history_rows(const Session& session,
                                     const std::map<NodeId, std::vector<NodeId>>& children) {
  static const auto pending = std::make_shared<const NodeFacts>();
  static const auto not_run = std::make_shared<const NodeFacts>(
      NodeFacts{.verdict = Verdict::Unchecked, .summary = "edited by hand, and not run yet"});
  const Document& document = session.document;
  const std::vector<NodeId>& timeline = session.shown.timeline;
  const SizeValues sizes = document.fusion->size_values();
  std::vector<HistoryRow> rows;
  std::vector<HistoryRow> waiting = {{.id = start_node}};
  while (!waiting.empty()) {
    HistoryRow& row = rows.emplace_back(std::move(waiting.back()));
    waiting.pop_back();
    const HistoryNode& node = document.history.nodes.at(row.id);
    row.step = node.step;
    row.name = node.name;
    row.note = node.note;
    row.cuda = node.cuda;
    // Ids grow along every path.
    const bool on_timeline = std::ranges::binary_search(timeline, row.id);
    row.on_path = on_timeline && row.id <= document.history.current;
    row.ahead = on_timeline && !row.on_path;
    row.refusal = session.replay[row.id].refusal;
    row.has_factor = session.replay[row.id].has_factor;
    const auto facts = session.facts.find(session.run_key_of(row.id));
    row.facts = facts != session.facts.end() ? facts->second : node.cuda ? not_run : pending;
    if (const auto timing = document.timings.find(row.id); timing != document.timings.end()) {
      row.timing = timing->second;
      mark_staleness(session, row, sizes);
    }
    if (session.shown.what_if && row.id == document.history.current) {
      row.facts = session.shown.what_if->facts;
      row.timing = nullptr;
    }
    const auto below = children.find(row.id);
    if (below == children.end()) continue;
    for (auto child = below->second.rbegin(); child != below->second.rend(); ++child) {
      const int indent = row.indent + (child == below->second.rbegin() ? 0 : 1);
      waiting.push_back({.id = *child, .parent = row.id, .depth = row.depth + 1, .indent = indent});
    }
  }
  return rows;
}

void refresh_assembly(Session& session) {
  const CodeKind kind = session.requests.code;
  const bool is_assembly = kind == CodeKind::Ptx || kind == CodeKind::Sass;
  if (!is_assembly || !renew(session.made_from.code, digest(session.made_from.analysis, kind))) return;
  const NodeId before = node_before(session);
  session.jobs.start(
      JobKind::Code, kind == CodeKind::Ptx ? "Compiling to PTX" : "Compiling to SASS",
      [&session, kind,
       now = session.compilation_of(session.document.history.current)->with_hand_edit(session.hand_edit()),
       earlier = before ? session.compilation_of(before) : nullptr](const JobContext& job) {
        CompileCache& cache = session.simulations.compile_cache();
        CodeView view = code_view_of(now, kind, cache, job.progress);
        const auto show = [&] {
          job.deliver([&session, kind, copy = std::make_shared<const CodeView>(view)] {
            session.shown.code[index_of(kind)] = copy;
          });
        };
        show();
        if (!earlier || view.failure || job.stop.stop_requested()) return;
        add_diff(view, code_view_of(*earlier, kind, cache, job.progress).listing.text, previous_step);
        show();
      });
}

std::shared_ptr<const viz::Drawing> drawing_of(const viz::Graph& graph) {
  Result<viz::Drawing> drawing = viz::lay_out(graph);
  return std::make_shared<const viz::Drawing>(drawing ? std::move(*drawing)
                                                      : viz::Drawing{.caption = drawing.error().message});
}

void refresh_graphs(Session& session) {
  Snapshot& shown = session.shown;
  viz::DomainOptions& options = shown.graph_options;
  const std::string& centre = session.requests.focus_centre;
  if (!centre.empty()) {
    options.focus.centre = session.schedule().find(centre);
  } else if (shown.selection.tensor) {
    options.focus.centre = shown.selection.tensor;
  }
  options.focus.within = shown.narrowed ? shown.narrowed->tensors : Table<TensorId, bool>();
  const uint64_t rest = digest(session.made_from.analysis, options.mapping, options.collapse,
                               shown.narrowed ? shown.narrowed->kernel : -1);
  if (!renew(session.made_from.graph_options, digest(rest, options.focus.centre.value, options.focus.radius)))
    return;
  // While everything is shown, a new centre changes nothing.
  const std::string part = viz::neighbourhood(session.schedule(), options.focus).caption;
  if (!renew(session.made_from.graphs, digest(rest, hash_text(part)))) return;
  session.jobs.start(
      JobKind::Graphs, "Laying out the graphs",
      [&shown, options, analysis = shown.analysis, before = schedule_before(session)](const JobContext& job) {
        const Schedule& schedule = *analysis->schedule;
        auto domains = drawing_of(viz::domain_graph(schedule, options, before.get()));
        job.deliver([&shown, domains] { shown.domain_graph = domains; });
        if (job.stop.stop_requested()) return;
        auto fusion = drawing_of(viz::fusion_graph(schedule, analysis->lowered.get(), options.focus));
        job.deliver([&shown, fusion] { shown.fusion_graph = fusion; });
      });
}

void refresh_comparison(Session& session) {
  std::optional<std::pair<NodeId, NodeId>>& wanted = session.requests.comparison;
  const std::map<NodeId, HistoryNode>& nodes = session.document.history.nodes;
  if (!wanted || !nodes.contains(wanted->first) || !nodes.contains(wanted->second)) {
    wanted.reset();
    session.made_from.comparison = 0;
    session.shown.comparison = nullptr;
    return session.jobs.cancel(JobKind::Compare);
  }
  const auto [left, right] = *wanted;
  if (!renew(session.made_from.comparison,
             digest(left.value, right.value, session.key_of(left), session.key_of(right))))
    return;
  session.jobs.start(JobKind::Compare, "Comparing",
                     [&shown = session.shown, &runs = session.runs, left, right, a = session.replay[left],
                      b = session.replay[right], target = session.target()](const JobContext& job) {
                       const auto side = [&](const Replayed& node) {
                         return runs.compile(*node.schedule, target, job.progress).with_hand_edit(node.cuda);
                       };
                       auto comparison = std::make_shared<Comparison>(compare(side(a), side(b)));
                       comparison->left = left;
                       comparison->right = right;
                       job.deliver([&shown, comparison] { shown.comparison = comparison; });
                     });
}

void refresh_highlight(Session& session) {
  Snapshot& shown = session.shown;
  const Selection& selection = shown.selection;
  uint64_t wanted =
      digest(session.made_from.analysis, shown.graph_options.mapping, selection.kind, selection.node.value,
             selection.tensor.value, selection.axis.value, selection.view, selection.line);
  for (const auto& view : shown.code)
    wanted = digest(wanted, view != nullptr, view ? hash_text(view->pass) : 0);
  if (!renew(session.made_from.highlight, wanted)) return;
  std::vector<const Schedule*> schedules = {session.replay[start_node].schedule.get()};
  for (const NodeId node : shown.analysis->step_nodes)
    schedules.push_back(session.replay[node].schedule.get());
  shown.highlight = std::make_shared<const Highlight>(highlight_of(shown, schedules));
}

}  // namespace

void refresh_analysis(Session& session) {
  refresh_given_inputs(session);
  refresh_what_if(session);
  Snapshot& shown = session.shown;
  const NodeId current = session.document.history.current;
  std::vector<NodeId> step_nodes = session.document.history.steps_to(current);
  std::erase_if(step_nodes, [&](NodeId node) { return session.replay[node].refusal != nullptr; });
  uint64_t wanted =
      digest(shown.document.generation, current.value, session.key_of(current), what_if_key(session));
  for (const NodeId node : step_nodes) wanted = digest(wanted, node.value);

  if (wanted != session.made_from.analysis) {
    const auto [now, earlier] = printed_side_by_side(session, {current, node_before(session)});
    auto analysis = std::make_shared<Analysis>(analyse(*now, earlier ? earlier->schedule().get() : nullptr));
    analysis->node = current;
    analysis->step_nodes = std::move(step_nodes);
    shown.selection = carry_selection(shown, *analysis->schedule);
    shown.analysis = std::move(analysis);
    shown.code = {};
    for (const CodeKind kind : {CodeKind::Loops, CodeKind::Cuda}) {
      CodeView view = code_view_of(*now, kind, session.simulations.compile_cache());
      if (earlier)
        add_diff(view, (kind == CodeKind::Loops ? earlier->loops() : earlier->cuda()).text, previous_step);
      shown.code[index_of(kind)] = std::make_shared<const CodeView>(std::move(view));
    }
    shown.suggestions = nullptr;
    shown.preview = nullptr;
    for (const JobKind kind : {JobKind::Code, JobKind::Suggest, JobKind::Preview}) session.jobs.cancel(kind);
    session.made_from.code = 0;
    session.made_from.analysis = wanted;
  }
  if (shown.selection.node && !session.document.history.nodes.contains(shown.selection.node))
    shown.selection = {};
  std::shared_ptr<const CodeView>& pass = shown.code[index_of(CodeKind::Pass)];
  if (session.requests.code == CodeKind::Pass && !pass) {
    pass = std::make_shared<const CodeView>(
        pass_view_of(*session.compilation_of(current), session.requests.pass));
  }
  refresh_highlight(session);
  refresh_narrowing(session);
}

void refresh_rows(Session& session) {
  Snapshot& shown = session.shown;
  const Document& document = session.document;
  if (shown.fusion != document.fusion)
    shown.outline = std::make_shared<const Outline>(outline_of(*document.fusion));
  shown.fusion = document.fusion;
  shown.target = session.target();
  shown.document.path = session.file.path;
  shown.document.description = document.description;
  shown.document.title = document.fusion->name;
  if (shown.document.title.empty() || (document.loops && !session.file.path.empty()))
    shown.document.title = std::filesystem::path(session.file.path).stem().string();
  if (shown.document.title.empty()) shown.document.title = "untitled";
  if (document.loops) shown.document.title += ".loops";
  shown.document.loops = document.loops;
  session.rows_stale |= renew(session.made_from.rows_data, session.data_key());
  if (!std::exchange(session.rows_stale, false)) return;

  const std::map<NodeId, std::vector<NodeId>> children = document.history.children();
  shown.current = document.history.current;
  shown.timeline = document.history.path_to(shown.current);
  shown.timeline.insert(shown.timeline.begin(), start_node);
  while (const NodeId next = session.next_after(shown.timeline.back(), children))
    shown.timeline.push_back(next);
  shown.history = std::make_shared<const std::vector<HistoryRow>>(history_rows(session, children));
  shown.can_undo = shown.current != start_node || !session.undo.empty();
  shown.can_redo = shown.timeline.back() != shown.current || !session.redo.empty();
}

void refresh(Session& session) {
  Snapshot& shown = session.shown;
  shown.question =
      session.questions.empty() ? std::nullopt : std::optional(session.questions.back().question);
  if (session.settings_changed) shown.settings = std::make_shared<const Settings>(session.settings);
  refresh_given_inputs(session);
  refresh_what_if(session);
  refresh_rows(session);
  refresh_analysis(session);
  refresh_debugger(session);
  refresh_numerics(session);
  refresh_dependences(session);
  refresh_assembly(session);
  refresh_graphs(session);
  refresh_comparison(session);
  refresh_access(session);
  refresh_pictures(session);
  refresh_knobs(session);
  refresh_next(session);
  refresh_profile(session);
  check_next_node(session);
}

}  // namespace fusescope
