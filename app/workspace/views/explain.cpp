#include "workspace/views/explain.h"

#include <algorithm>

#include "algebra/print.h"
#include "analysis/explain/reason_text.h"
#include "kernel/what_if.h"
#include "viz/tensor_text.h"
#include "workspace/commands/words.h"
#include "workspace/views/line_owners.h"

namespace fusescope {
namespace {

class Explainer {
 public:
  Explainer(const Snapshot& snapshot, const CodeView& view, int number)
      : analysis_(*snapshot.analysis),
        schedule_(*analysis_.schedule),
        view_(view),
        line_(view.listing.lines[number - 1]),
        loops_(analysis_),
        scope_(schedule_, loops_) {
    for (int i = 0; i < number; ++i) scope_.enter(view.listing.lines[i]);
    for (Helper& helper : helpers_of(view)) {
      if (helper.holds(number)) helper_ = std::move(helper);
    }
  }

  Explanation explain_span(const Span& span) {
    result_ = {.begin = span.begin, .end = span.end};

    const std::optional<AxisRef> own = axis_of(schedule_, line_.origin);
    if (span.kind == SpanKind::Index) {
      describe_index(span);
    } else if (span.kind == SpanKind::Predicate) {
      result_.title = predicate_title();
      const auto* branch = line_.statement != nullptr ? line_.statement->as<ir::If>() : nullptr;
      if (const ir::Conjunct* test = branch != nullptr ? printed_predicate(*branch).find(span.expr) : nullptr)
        describe_test(*test);
    } else {
      result_.title = own ? "Extent of " + axis_text(*own) : "Extent of a loop";
      if (own) describe_axis("It runs over", *own);
    }
    describe_uses(span.expr);
    describe_sizes(span.expr);
    describe_origin();
    return std::move(result_);
  }

  std::optional<Explanation> explain_line(std::string_view text) {
    if (!line_.origin.tensor && line_.origin.pass.empty() && !helper_) return std::nullopt;
    result_ = {.begin = static_cast<int>(std::min(text.find_first_not_of(' '), text.size())),
               .end = static_cast<int>(text.size())};
    const TensorId tensor = line_.origin.tensor;
    const std::optional<AxisRef> own = axis_of(schedule_, line_.origin);
    const ir::Statement* statement = line_.statement;
    result_.title = tensor    ? cat(name_of(tensor), " = ", viz::definition_text(schedule_, tensor))
                    : helper_ ? helper_->function->summary
                              : "Made by lowering";
    if (const auto* barrier = statement != nullptr ? statement->as<ir::Barrier>() : nullptr) {
      result_.title = barrier->scope == ir::Sharing::Grid      ? "A barrier for the whole grid"
                      : barrier->scope == ir::Sharing::Cluster ? "A barrier for the cluster"
                      : barrier->is_per_group                  ? "A barrier for each warpgroup"
                      : barrier->threads > 0
                          ? cat("A barrier for the block's first ", barrier->threads, " threads")
                          : "A barrier for the block";
      const auto buffer_name = [&](ir::BufferId id) { return view_.program->buffers[id].name; };
      if (!barrier->orders.empty())
        say(cat("It orders the threads' accesses to ", join(barrier->orders, ", ", buffer_name), "."));
    } else if (statement != nullptr && statement->as<ir::For>() != nullptr && own) {
      result_.title = "Loop over " + axis_text(*own);
      describe_axis("It runs over", *own);
      const std::vector<AxisRef> members = loops_.sharing(*own);
      if (members.size() > 1)
        say(cat("Shared by ", join(members, ", ", [&](const AxisRef& axis) { return name_of(axis.first); }),
                "."));
    } else if (names_an_index(line_)) {
      result_.title = "A name for an index";
      describe_uses(statement->as<ir::Let>()->symbol);
    } else if (statement != nullptr && statement->as<ir::If>() != nullptr) {
      result_.title = predicate_title();
      for (const ir::Conjunct& test : printed_predicate(*statement->as<ir::If>()).tests())
        describe_test(test);
    } else if (const auto* call = statement != nullptr ? statement->as<ir::Call>() : nullptr) {
      say(view_.program->functions[call->function].summary);
    } else if (const auto* intrinsic = statement != nullptr ? statement->as<ir::Intrinsic>() : nullptr) {
      ir::IntrinsicWords words = words_for(*intrinsic, *view_.program);
      result_.title = std::move(words.title);
      say(std::move(words.sentence));
    } else if (tensor) {
      describe_storage(tensor);
      const auto* copy = statement != nullptr ? statement->as<ir::Copy>() : nullptr;
      if (copy != nullptr) say(cat("It moves ", count_of(copy->count, "element"), " in one access."));
    }
    describe_origin();
    return std::move(result_);
  }

 private:
  void say(std::string text) {
    if (!std::ranges::contains(result_.lines, text)) result_.lines.push_back(std::move(text));
  }
  [[nodiscard]] const std::string& name_of(TensorId tensor) const { return schedule_.tensors[tensor].name; }
  [[nodiscard]] const Domain& domain_of(TensorId tensor) const {
    return schedule_.stages[schedule_.tensors[tensor].stage].domain;
  }
  [[nodiscard]] std::string axis_text(AxisRef axis) const {
    return cat(domain_of(axis.first).axes[axis.second].name, " of ", name_of(axis.first));
  }
  [[nodiscard]] std::string step_text(int step) const {
    return cat(schedule_.step_name(step), " (", schedule_.steps[step], ")");
  }

  /// As the listing spells it, which for a loop's index is the word after `for` and its type.
  [[nodiscard]] std::string variable_text(const Expr& symbol) const {
    if (symbol.symbol().kind == SymbolKind::Hardware) return cat(launch_index_names[symbol.symbol().id]);
    for (auto number = static_cast<int>(&line_ - view_.listing.lines.data()) + 1; number >= 1; --number) {
      const SourceLine& line = view_.listing.lines[number - 1];
      const ir::For* loop = line.is_head ? line.statement->as<ir::For>() : nullptr;
      if (loop == nullptr || !loop->index.symbol().is(symbol.symbol())) continue;
      const std::string_view text = view_.listing.line_text(number);
      const std::string_view before = without_outer_space(text.substr(0, text.find_first_of("=<")));
      return std::string(before.substr(before.rfind(' ') + 1));
    }
    return symbol.symbol().name;
  }

  void describe_axis(const std::string& lead, AxisRef ref) {
    const Domain& domain = domain_of(ref.first);
    const Axis& axis = domain.axes[ref.second];
    std::string text = cat(lead, " ", axis_text(ref), ": ", viz::axis_story(schedule_, domain, ref.second));
    if (axis.parallel != Parallel::Serial && axis.parallel_step >= 0)
      text +=
          cat("; ", fusescope::name_of(axis.parallel), " since ", schedule_.step_name(axis.parallel_step));
    if (const AxisChip* chip = loops_.chip(ref)) {
      if (chip->loop.halo) text += "; grown by a halo";
      if (chip->loop.promoted) text += "; promoted to cover a reader's broadcast";
    }
    say(text + ".");
  }

  void describe_uses(const Expr& expr) {
    for (const IndexUse& use : scope_.indices_in(expr))
      describe_axis(variable_text(use.symbol) + " counts", use.axis);
  }

  [[nodiscard]] std::string predicate_title() const {
    const std::vector<TensorId> guarded = tensors_computed(line_);
    return cat("A predicate", guarded.empty() ? "" : " for ",
               join(guarded, ", ", [&](TensorId tensor) { return name_of(tensor); }));
  }

  void describe_storage(TensorId tensor) {
    const TensorPlan& plan = analysis_.lowered->tensors[tensor];
    if (plan.memory == Memory::Auto) return;
    say(cat(name_of(tensor), " is ", viz::type_text(schedule_, tensor), ", in ",
            fusescope::name_of(plan.memory), " memory",
            plan.reason.empty() ? "." : ": " + plan.reason + "."));
  }

  void describe_index(const Span& span) {
    result_.title = "An index";
    if (!span.buffer) return;
    const ir::Buffer& buffer = view_.program->buffers[span.buffer];
    result_.title = cat("Index into ", buffer.name, ": ", fusescope::name_of(buffer.type), "[",
                        to_string(buffer.size), "], ", fusescope::name_of(buffer.memory));
    const Fusion& fusion = *schedule_.fusion;
    if (buffer.role != ir::Role::Temporary && buffer.tensor &&
        buffer.tensor.index() < fusion.tensors.size()) {
      const std::vector<Expr> strides = strides_of(fusion, buffer.tensor);
      say(cat(name_of(buffer.tensor), " is ", viz::type_text(schedule_, buffer.tensor), " with strides [",
              join(strides, ", ", [](const Expr& e) { return to_string(e); }), "]."));
    } else if (buffer.tensor && buffer.memory == analysis_.lowered->tensors[buffer.tensor].memory) {
      describe_storage(buffer.tensor);
    }
  }

  /// The line still shows the tests that are switched off.
  [[nodiscard]] const ir::Predicate& printed_predicate(const ir::If& branch) const {
    const auto* original =
        is_switched_off(*line_.statement) ? view_.program->broken->original.as<ir::If>() : nullptr;
    return (original != nullptr ? *original : branch).predicate;
  }

  void describe_test(const ir::Conjunct& test) {
    for (const ir::Reason& reason : test.reasons) say(reason_text(schedule_, reason));
  }

  void describe_sizes(const Expr& expr) {
    const SizeValues all = schedule_.fusion->size_values();
    SizeValues used;
    for (const Expr& symbol : symbols_in(expr)) {
      const auto found = all.find(symbol.symbol().name);
      if (symbol.symbol().kind == SymbolKind::Size && found != all.end()) used.insert(*found);
    }
    if (!used.empty()) say(cat("Run-time sizes, at present ", sizes_text(used), "."));
  }

  void describe_origin() {
    const Origin& origin = line_.origin;
    for (const int call : helper_ ? helper_->calls : std::vector<int>()) {
      const TensorId caller = view_.listing.lines[call - 1].origin.tensor;
      if (caller)
        say(cat("In ", helper_->function->name, ", which line ", call, " calls for ", name_of(caller), "."));
    }
    if (line_.statement != nullptr && line_.statement->as<ir::MagicZero>() != nullptr)
      say("A zero that the CUDA compiler cannot see through, which `magic_zero on` asks for.");
    if (origin.step >= 0 && !names_an_index(line_)) say(cat("From ", step_text(origin.step), "."));
    if (origin.pass == "what_if") {
      say("You have switched it off. `restore` puts it back.");
    } else if (!origin.pass.empty())
      say(cat("Made by the pass ", origin.pass, "."));
  }

  const Analysis& analysis_;
  const Schedule& schedule_;
  const CodeView& view_;
  const SourceLine& line_;
  SharedLoops loops_;
  ListingScope scope_;
  std::optional<Helper> helper_;  ///< That the line is in.
  Explanation result_;
};

}  // namespace

std::optional<Explanation> explain(const Snapshot& snapshot, CodeKind view, int line, int column) {
  const CodeView* code = snapshot.code_view(view);
  if (code == nullptr || line < 1 || line > std::ssize(code->listing.lines)) return std::nullopt;
  const std::string_view text = code->listing.line_text(line);
  if (view == CodeKind::Ptx || view == CodeKind::Sass) {
    const std::vector<int>& sources = code->cuda_lines[line - 1];
    if (sources.empty()) return std::nullopt;
    Explanation result = explain(snapshot, CodeKind::Cuda, sources.front(), -1)
                             .value_or(Explanation{.title = "From the CUDA"});
    result.begin = 0;
    result.end = static_cast<int>(text.size());
    for (const int source : sources) {
      result.lines.push_back(
          cat("CUDA line ", source, ": ",
              without_outer_space(snapshot.code_view(CodeKind::Cuda)->listing.line_text(source))));
    }
    return result;
  }
  const Span* innermost = nullptr;
  for (const Span& span : code->listing.lines[line - 1].spans) {
    if (column < span.begin || column >= span.end) continue;
    if (innermost == nullptr || span.end - span.begin < innermost->end - innermost->begin) innermost = &span;
  }
  Explainer explainer(snapshot, *code, line);
  return innermost != nullptr ? explainer.explain_span(*innermost) : explainer.explain_line(text);
}

}  // namespace fusescope
