#include "workspace/views/select.h"

#include <algorithm>

#include "analysis/tiles/scene.h"
#include "schedule/axis_names.h"
#include "viz/tensor_text.h"
#include "workspace/commands/words.h"
#include "workspace/views/dependence_view.h"

namespace fusescope {
namespace {

using SelectionKind = Selection::Kind;

Result<AxisId> find_axis(const Schedule& schedule, TensorId tensor, const std::string& word) {
  const Domain domain = viz::domain_of(schedule, tensor);
  // A loop may have taken over the name of an axis that it was made from.
  if (parse_integer(word) || !loops_called(domain, word).empty())
    return loop_position(schedule, tensor, word).transform([&](int at) { return domain.loops[at]; });
  const int64_t id = word.starts_with('#') ? parse_integer(word.substr(1)).value_or(-1) : -1;
  if (id >= 0 && id < std::ssize(domain.axes)) return AxisId(id);
  std::vector<std::string> names;
  for (const Axis& axis : domain.axes) names.push_back(axis.name);
  return choose(word, names, cat("axis of ", schedule.tensors[tensor].name, " called"))
      .transform([](size_t at) { return AxisId(at); });
}

Result<Selection> select_line(const Snapshot& snapshot, const std::string& view_name,
                              const std::string& number) {
  const Result<CodeKind> kind = code_kind_named(view_name);
  if (!kind) return std::unexpected(kind.error());
  const CodeView* view = snapshot.code_view(*kind);
  if (view == nullptr)
    return bad_command("view-not-ready",
                       cat("that view is not made yet; write `show ", view_name, "` first"));
  const int64_t line = parse_integer(number).value_or(0);
  if (line < 1 || line > std::ssize(view->listing.lines)) {
    return bad_command("unknown-line", cat("there is no line ", number, ": the view has ",
                                           count_of(std::ssize(view->listing.lines), "line")));
  }
  return Selection{.kind = SelectionKind::Line, .view = *kind, .line = static_cast<int>(line)};
}

Result<Selection> select_dependence(const DependenceView* view, bool edge, const std::string& word) {
  if (view == nullptr || !view->current)
    return bad_command("view-not-ready", "the dependences are not known yet; write `deps` first");
  const deps::Dependences& found = view->result->found;
  if (!edge) {
    std::vector<std::string> labels;
    for (const deps::Statement& statement : found.statements) labels.push_back(statement.label);
    return choose(word, labels, "statement").transform([](size_t at) {
      return Selection{.kind = SelectionKind::Statement, .line = static_cast<int>(at) + 1};
    });
  }
  const int64_t number = parse_integer(word).value_or(0);
  if (number < 1 || number > std::ssize(found.edges))
    return bad_command("unknown-edge", cat("there is no edge ", word, " among the ", found.edges.size()));
  return Selection{.kind = SelectionKind::Edge, .line = static_cast<int>(number)};
}

}  // namespace

Selection Selection::of(const Origin& origin) {
  if (!origin.tensor) return {};
  return {.kind = origin.axis ? Kind::Axis : Kind::Tensor, .tensor = origin.tensor, .axis = origin.axis};
}

const HistoryRow* Snapshot::row(NodeId node) const {
  const auto found = std::ranges::find(*history, node, &HistoryRow::id);
  return found == history->end() ? nullptr : &*found;
}

Result<CodeKind> code_kind_named(std::string_view name) {
  return choose(name, {code_kind_names.begin(), code_kind_names.end()}, "code view").transform([](size_t at) {
    return code_kind_names.keys()[at];
  });
}

Result<int> loop_position(const Schedule& schedule, TensorId tensor, const std::string& word) {
  const Domain domain = viz::domain_of(schedule, tensor);
  const int64_t count = std::ssize(domain.loops);
  const std::vector<int> named = loops_called(domain, word);
  const int64_t position = parse_integer(word).value_or(named.empty() ? count : named.front());
  if (position >= -count && position < count)
    return static_cast<int>(position < 0 ? position + count : position);
  return bad_command("axis-out-of-range", cat("there is no axis ", word, ": ", schedule.tensors[tensor].name,
                                              " has ", count_of(count, "loop axis", "loop axes")));
}

Result<Selection> parse_selection(const Snapshot& snapshot, const History& history,
                                  const std::vector<std::string>& arguments) {
  const std::string& kind = arguments[0];
  const std::string_view rest = kind == "none"        ? ""
                                : kind == "step"      ? " NODE"
                                : kind == "tensor"    ? " T"
                                : kind == "edge"      ? " NUMBER"
                                : kind == "statement" ? " LABEL"
                                : kind == "line"      ? " VIEW NUMBER"
                                                      : " T AXIS";
  if (std::ssize(arguments) != 1 + std::ranges::count(rest, ' '))
    return bad_command("bad-selection", cat("write `select ", kind, rest, "`"));
  if (kind == "none") return Selection{};
  if (kind == "line") return select_line(snapshot, arguments[1], arguments[2]);
  if (kind == "edge" || kind == "statement")
    return select_dependence(snapshot.dependences.get(), kind == "edge", arguments[1]);
  if (kind == "step") {
    return history.find(arguments[1]).transform([](NodeId node) {
      return Selection{.kind = SelectionKind::Step, .node = node};
    });
  }
  const Schedule& schedule = *snapshot.analysis->schedule;
  std::vector<std::string> names;
  for (const ScheduledTensor& tensor : schedule.tensors) names.push_back(tensor.name);
  const Result<size_t> named = choose(arguments[1], names, "tensor");
  if (!named) return std::unexpected(named.error());
  const TensorId tensor(*named);
  if (kind == "tensor") return Selection::of({.tensor = tensor});
  return find_axis(schedule, tensor, arguments[2]).transform([&](AxisId axis) {
    return Selection{
        .kind = kind == "loop" ? SelectionKind::Loop : SelectionKind::Axis, .tensor = tensor, .axis = axis};
  });
}

Command select_command(const Snapshot& snapshot, const Selection& selection) {
  const Schedule& schedule = *snapshot.analysis->schedule;
  if (selection.kind == SelectionKind::Step) return command(Action::Select, "step", selection.node.value);
  if (selection.kind == SelectionKind::Edge) return command(Action::Select, "edge", selection.line);
  if (selection.kind == SelectionKind::Statement) {
    return command(
        Action::Select, "statement",
        snapshot.dependences->result->found.statements[deps::StatementId(selection.line - 1)].label);
  }
  if (selection.kind == SelectionKind::Line)
    return command(Action::Select, "line", code_kind_names[selection.view], selection.line);
  if (selection.kind == SelectionKind::None || selection.tensor.index() >= schedule.tensors.size())
    return command(Action::Select, "none");
  const std::string& name = schedule.tensors[selection.tensor].name;
  if (!selection.element.empty())
    return command(Action::Holder, tiles::element_text(schedule, selection.tensor, selection.element));
  const Domain domain = viz::domain_of(schedule, selection.tensor);
  if (selection.kind == SelectionKind::Tensor || selection.axis.index() >= domain.axes.size())
    return command(Action::Select, "tensor", name);
  const int position = domain.position_of(selection.axis);
  return command(Action::Select, selection.kind == SelectionKind::Loop ? "loop" : "axis", name,
                 position >= 0 ? cat(position) : cat("#", selection.axis.value));
}

Selection carry_selection(const Snapshot& snapshot, const Schedule& next) {
  Selection selection = snapshot.selection;
  if (selection.is_of_dependences()) return {};
  if (selection.kind == SelectionKind::Line) {
    selection = Selection::of(snapshot.code_view(selection.view)->listing.lines[selection.line - 1].origin);
  }
  if (!selection.tensor) return selection;
  const Schedule& old = *snapshot.analysis->schedule;
  const TensorId tensor = next.find(old.tensors[selection.tensor].name);
  if (tensor && !selection.element.empty() &&
      tiles::parse_element(next, tiles::element_text(next, tensor, selection.element)) ==
          std::pair(tensor, std::optional(selection.element))) {
    selection.tensor = tensor;
    return selection;
  }
  if (!tensor || !selection.axis) return Selection::of({.tensor = tensor});
  const std::string name = viz::domain_of(old, selection.tensor).axes[selection.axis].name;
  const Domain domain = viz::domain_of(next, tensor);
  if (selection.axis.index() >= domain.axes.size() || domain.axes[selection.axis].name != name) {
    const auto found = std::ranges::find(domain.axes, name, &Axis::name);
    if (found == domain.axes.end()) return Selection::of({.tensor = tensor});
    selection.axis = AxisId(found - domain.axes.begin());
  }
  selection.tensor = tensor;
  return selection;
}

}  // namespace fusescope
