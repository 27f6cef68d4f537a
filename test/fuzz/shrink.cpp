// Greedy shrinking: any simpler case that still fails replaces the present one.
#include <algorithm>
#include <utility>

#include "base/text.h"
#include "fusion/declare.h"
#include "fuzz/case.h"

namespace fusescope::fuzz {
namespace {

class Shrinker {
 public:
  Shrinker(Case failing, const std::function<bool(const Case&)>& fails)
      : best_(std::move(failing)), fails_(fails) {}

  Case shrink() && {
    if (Case plain = best_; std::exchange(plain.variant, Variant::Plain) != Variant::Plain) adopt(plain);
    do {
      progress_ = false;
      drop_steps();
      drop_outputs();
      cut_ops();
      drop_options();
      lower_sizes();
    } while (progress_);
    return std::move(best_);
  }

 private:
  [[nodiscard]] const Fusion& fusion() const { return best_.file.fusion; }

  bool adopt(const Case& candidate) {
    if (attempts_left_-- <= 0 || !fails_(candidate)) return false;
    best_ = candidate;
    return progress_ = true;
  }

  /// Declares the changed fusion without what no output needs, and drops the steps that name what is gone.
  bool adopt_changed(const std::function<void(Declarations&)>& change) {
    Declarations declarations = declarations_of(fusion());
    change(declarations);
    const Result<Fusion> changed = declare_all(declarations).and_then(without_dead_tensors);
    if (!changed || changed->outputs.empty()) return false;
    Case candidate = best_;
    candidate.file.fusion = *changed;
    std::vector<std::string> gone;
    for (const Tensor& tensor : fusion().tensors) {
      if (!changed->find(tensor.name)) gone.push_back(tensor.name);
    }
    std::erase_if(candidate.file.schedule, [&](const std::string& step) {
      return std::ranges::any_of(
          gone, [&](const std::string& name) { return cat(step, " ").contains(cat(" ", name, " ")); });
    });
    return to_json(candidate.file) != to_json(best_.file) && adopt(candidate);
  }

  static Result<Fusion> without_dead_tensors(const Fusion& fusion) {
    Table<TensorId, bool> live(fusion.tensors.size());
    for (const Output& output : fusion.outputs) {
      live[output.tensor] = true;
      if (output.overwrites) live[output.overwrites] = true;
    }
    Declarations declarations = declarations_of(fusion);
    for (size_t i = fusion.ops.size(); i-- > 0;) {
      const Op& op = fusion.ops[OpId(i)];
      if (std::ranges::none_of(op.out, [&](TensorId id) -> bool { return live[id]; })) {
        declarations.ops.erase(declarations.ops.begin() + i);
        continue;
      }
      for (const Operand& operand : op.in) {
        if (const TensorId* id = std::get_if<TensorId>(&operand)) live[*id] = true;
      }
    }
    for (size_t i = fusion.inputs.size(); i-- > 0;) {
      if (!live[fusion.inputs[i]]) declarations.inputs.erase(declarations.inputs.begin() + i);
    }
    return declare_all(declarations);
  }

  void drop_steps() {
    for (size_t run = best_.file.schedule.size(); run > 0; run /= 2) {
      for (size_t end = best_.file.schedule.size(); end >= run; end -= run) {
        Case candidate = best_;
        candidate.file.schedule.erase(candidate.file.schedule.begin() + (end - run),
                                      candidate.file.schedule.begin() + end);
        adopt(candidate);
      }
    }
  }

  void drop_outputs() {
    for (size_t i = fusion().outputs.size(); i-- > 0;) {
      adopt_changed([&](Declarations& changed) { changed.outputs.erase(changed.outputs.begin() + i); });
    }
  }

  /// Ends the fusion at an op, starts it there, skips the op, or makes it a copy.
  void cut_ops() {
    for (size_t i = 0; i < fusion().ops.size(); ++i) {
      const Op op = fusion().ops[OpId(i)];
      const Tensor result = fusion().tensors[op.out.front()];
      const auto end_here = [&](Declarations& changed) { changed.outputs = {{{"name", result.name}}}; };
      const auto start_here = [&](Declarations& changed) {
        changed.ops.erase(changed.ops.begin() + i);
        changed.inputs.push_back({{"name", result.name}, {"dtype", result.dtype}, {"shape", result.shape}});
      };
      if (adopt_changed(end_here) || adopt_changed(start_here)) continue;
      for (const Operand& operand : op.in) {
        if (!std::holds_alternative<TensorId>(operand)) continue;
        const std::string source = fusion().tensors[std::get<TensorId>(operand)].name;
        const auto skip = [&](Declarations& changed) {
          for (Fields& reader : changed.ops) rename_operand(reader, result.name, source);
        };
        const auto copy = [&](Declarations& changed) {
          changed.ops[i] = {{"out", result.name}, {"op", "set"}, {"in", source}};
        };
        if (adopt_changed(skip) || adopt_changed(copy)) break;
      }
    }
  }

  static void rename_operand(Fields& op, const std::string& from, const std::string& to) {
    const auto operands = std::ranges::find(op, "in", &Field::key);
    if (operands == op.end()) return;
    for (Term& operand : std::get<Term::List>(operands->value.value)) {
      if (operand.word() != nullptr && *operand.word() == from) operand = term_of(to);
    }
  }

  void drop_options() {
    for (const auto list : {&Declarations::inputs, &Declarations::ops, &Declarations::outputs}) {
      for (size_t i = 0; i < (declarations_of(fusion()).*list).size(); ++i) {
        for (const std::string_view key : {"strides", "init", "stride_order", "overwrites"}) {
          adopt_changed([&](Declarations& changed) {
            std::erase_if((changed.*list)[i], [&](const Field& field) { return field.key == key; });
          });
        }
      }
    }
    for (size_t i = 0; i < fusion().inputs.size(); ++i) {
      adopt_changed([&](Declarations& changed) {
        std::ranges::find(changed.inputs[i], "dtype", &Field::key)->value = term_of(DType::F32);
      });
    }
  }

  void lower_sizes() {
    for (size_t i = fusion().sizes.size(); i-- > 0;) {
      if (adopt_changed([&](Declarations& changed) { changed.sizes.erase(changed.sizes.begin() + i); }))
        continue;
      const int64_t value = fusion().sizes[i].value;
      for (const int64_t smaller : {int64_t{2}, value / 2, value - 1}) {
        if (smaller < 1 || smaller >= value) continue;
        if (adopt_changed([&](Declarations& changed) { changed.sizes[i].value = term_of(smaller); })) break;
      }
    }
  }

  Case best_;
  const std::function<bool(const Case&)>& fails_;
  bool progress_ = false;
  int attempts_left_ = 600;
};

}  // namespace

Case shrink(Case failing, const std::function<bool(const Case&)>& fails) {
  return Shrinker(std::move(failing), fails).shrink();
}

}  // namespace fusescope::fuzz
