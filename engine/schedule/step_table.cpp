#include "schedule/step_table.h"

#include <algorithm>

#include "base/text.h"
#include "schedule/step_kinds.h"

namespace fusescope {
namespace {

constexpr std::string_view loops = "Loops";
constexpr std::string_view patterns = "Copying a pattern";
constexpr std::string_view placement = "Where a tensor is computed";
constexpr std::string_view new_tensors = "New tensors";
constexpr std::string_view storage = "Storage";
constexpr std::string_view kernels = "Whole kernels";
constexpr std::string_view numerics = "Changing numerics";
constexpr std::string_view knobs = "Knobs";

template <class T>
StepArguments arguments_of(const T& field) {
  if constexpr (std::constructible_from<StepArgument, T>) {
    return {field};
  } else if constexpr (requires { field.has_value(); }) {
    return field ? StepArguments{*field} : StepArguments();
  } else {
    return {field.begin(), field.end()};
  }
}

template <class T>
void assign(T& field, const StepArguments& arguments) {
  field = std::get<T>(arguments.front());
}
template <class T>
void assign(std::optional<T>& field, const StepArguments& arguments) {
  field = arguments.empty() ? std::nullopt : std::optional(std::get<T>(arguments.front()));
}
template <class T>
void assign(std::vector<T>& field, const StepArguments& arguments) {
  field.clear();
  for (const StepArgument& argument : arguments) field.push_back(std::get<T>(argument));
}

/// Ties a parameter to the member that holds its arguments.
template <class Kind, class T>
StepParameter in(T Kind::* member, StepParameter parameter) {
  parameter.get = [member](const Step& step) { return arguments_of(step.as<Kind>()->*member); };
  parameter.set = [member](Step& step, const StepArguments& given) {
    assign(step.as<Kind>()->*member, given);
  };
  return parameter;
}

template <class T>
using Spellings = std::vector<std::pair<std::string_view, T>>;

/// For a member with few values, each spelled by a word. An empty word is what leaving it out means.
template <class Kind, class T>
StepParameter choice(T Kind::* member, StepParameter parameter,
                     const Spellings<std::type_identity_t<T>>& words) {
  for (const auto& [word, value] : words) {
    if (word.empty()) parameter.optional = true;
    if (!word.empty() && parameter.kind == StepParameter::Kind::Choice) parameter.choices.push_back(word);
  }
  parameter.get = [member, words](const Step& step) {
    const auto found = std::ranges::find(words, step.as<Kind>()->*member, &Spellings<T>::value_type::second);
    ensure(found != words.end(), "a step has a choice that it cannot spell");
    return found->first.empty() ? StepArguments() : StepArguments{std::string(found->first)};
  };
  parameter.set = [member, words](Step& step, const StepArguments& given) {
    const std::string word = given.empty() ? "" : std::get<std::string>(given.front());
    step.as<Kind>()->*member = std::ranges::find(words, word, &Spellings<T>::value_type::first)->second;
  };
  return parameter;
}

template <class T>
Spellings<T> all_of(const EnumTable<T>& names) {
  Spellings<T> words;
  for (const T value : names.keys()) words.emplace_back(names[value], value);
  return words;
}

template <class Kind>
StepParameter flag(bool Kind::* member, std::string_view word) {
  return choice(member, {word, StepParameter::Kind::Flag}, {{"", false}, {word, true}});
}

template <class Kind>
StepParameter via(CopyVia Kind::* member) {
  return choice(member, {"VIA", StepParameter::Kind::Choice, "via"}, all_of(copy_via_names));
}

template <class Kind>
StepSpec row(StepSpec spec) {
  spec.kind = &typeid(Kind);
  spec.blank = [] { return Step(Kind()); };
  spec.rule = [](const Step& step, StepCall& call) { return step.as<Kind>()->apply(call); };
  return spec;
}

std::vector<StepSpec> make_step_table() {
  using enum StepParameter::Kind;
  using namespace steps;
  const StepParameter tensor{"T"};
  const StepParameter tensor_or_input{.name = "T", .takes_inputs = true};
  const StepParameter tensors{.name = "T", .repeated = true};
  const StepParameter others{.name = "U", .optional = true, .repeated = true};
  const StepParameter axis{"AXIS", Axis};
  const StepParameter axes{.name = "AXIS", .kind = Axis, .repeated = true};
  const StepParameter position{"POS", Position};
  const StepParameter name{"NAME", NewTensor, "as"};
  const auto number = [](std::string_view called, std::string_view keyword = {}) {
    return StepParameter{
        .name = called, .kind = Integer, .keyword = keyword, .optional = !keyword.empty(), .tunable = true};
  };
  const StepTraits droppable{.droppable = true};
  const StepTraits prepares{.only_prepares = true};
  const StepTraits inexact{.changes_numerics = true, .droppable = true};
  return {
      row<Split>(
          {"split",
           loops,
           {in(&Split::tensor, tensor), in(&Split::axis, axis),
            in(&Split::factor, {.name = "FACTOR", .kind = StepParameter::Kind::Factor, .tunable = true}),
            flag(&Split::outer, "outer"), flag(&Split::trim, "trim"),
            in(&Split::names,
               {.name = "OUTER INNER", .kind = NewAxis, .keyword = "as", .optional = true, .count = 2})},
           "Cuts a loop in two. The inner one runs FACTOR times, or with `outer` the outer one does.",
           "FACTOR is an integer, a size, an integer input, or `blockDim.x` and its kin. It need not divide. "
           "`trim` leaves out the margins of a shift or window. `as` names the halves."}),
      row<Merge>({"merge",
                  loops,
                  {in(&Merge::tensor, tensor), in(&Merge::outer, axis),
                   in(&Merge::inner, {.name = "INNER", .kind = Axis, .optional = true}),
                   in(&Merge::name, {.name = "NAME", .kind = NewAxis, .keyword = "as", .optional = true})},
                  "Makes one loop of two. INNER defaults to the next axis.",
                  "Both must be reduced, or neither."}),
      row<Reorder>({"reorder",
                    loops,
                    {in(&Reorder::tensor, tensor), in(&Reorder::order, axes)},
                    "Puts the loops in a new order, outermost first.",
                    "Every axis must be given."}),
      row<RenameAxis>({"rename_axis",
                       loops,
                       {in(&RenameAxis::tensor, tensor), in(&RenameAxis::axis, axis),
                        in(&RenameAxis::name, {"NAME", NewAxis, "as"})},
                       "Gives a loop another name."}),
      row<Parallelize>({"parallelize",
                        loops,
                        {in(&Parallelize::tensor, tensor), in(&Parallelize::axis, axis),
                         choice(&Parallelize::type, {"TYPE", Choice}, all_of(parallel_names)),
                         flag(&Parallelize::pad, "pad")},
                        "Runs a loop across blocks or threads, or unrolls or vectorizes it.",
                        "`pad` rounds `TIDx` up to whole warps."}),
      row<PerResult>(
          {"per_result",
           loops,
           {in(&PerResult::tensor, tensor)},
           "Makes a scan or a scatter a reduction, in which each result looks at every term.",
           "The terms become a last loop, so the work is quadratic, and suits only a short axis. It "
           "comes before any other step on T."}),
      row<Reverse>(
          {"reverse",
           loops,
           {in(&Reverse::tensor, tensor), in(&Reverse::axis, axis)},
           "Runs a serial or block loop backwards, to start on what was used last and is still in L2.",
           "That holds for the loops that it is later split into too. All of a kernel's blocks are "
           "renumbered "
           "together.",
           droppable}),
      row<Propagate>(
          {"propagate",
           patterns,
           {in(&Propagate::tensor, tensor), in(&Propagate::targets, others)},
           "Copies T's splits, merges, names and order to the named tensors, or to all.",
           "It replaces their own, except on axes that are inlined, parallel or cut by an `rfactor`.",
           prepares}),
      row<ParallelizeLike>({"parallelize_like",
                            patterns,
                            {in(&ParallelizeLike::tensor, tensor), in(&ParallelizeLike::targets, others)},
                            "Copies T's parallel types to the named tensors, or to all.",
                            "Axes with no match are left alone.",
                            prepares}),
      row<LanesLike>(
          {"lanes_like",
           patterns,
           {in(&LanesLike::tensor, tensor), in(&LanesLike::targets, {.name = "U", .repeated = true})},
           "Gives the named tensors the loops of the tensorized T, with each element in the lane that T has "
           "it in.",
           "A row of T lies in four lanes. They reduce it by shuffles, and each holds a tensor that has only "
           "rows.",
           prepares}),
      row<Inline>(
          {"inline",
           placement,
           {in(&Inline::tensor, tensor), in(&Inline::loops, position),
            in(&Inline::host, {.name = "U", .keyword = "in", .optional = true, .owns_loops = true})},
           "Computes T inside its first POS loops, shared with its readers, or inside U's first POS.",
           "T is computed anew in enclosing loops for which it has no axis, and stores what those iterations "
           "read, halo included. Its inner axes can then be scheduled on their own. `inline T 0` makes it "
           "whole "
           "again."}),
      row<InlineAt>(
          {"inline_at",
           placement,
           {in(&InlineAt::tensor, tensor), in(&InlineAt::loops, position), in(&InlineAt::targets, others)},
           "Makes the named tensors, or all, share T's first POS loops where they can."}),
      row<InlineMost>({"inline_most",
                       placement,
                       {in(&InlineMost::targets, others)},
                       "Inlines the named tensors, or all, as deep as they can be."}),
      row<Fold>({"fold",
                 placement,
                 {in(&Fold::tensors, tensors)},
                 "Never stores T: each reader computes the element that it needs.",
                 "It takes any reshape, slice, pad, cat or shift at no cost. Not for reductions, scans, "
                 "scatters and outputs."}),
      row<Cut>(
          {"cut", placement, {in(&Cut::tensor, tensor), flag(&Cut::off, "off")}, "Ends the kernel after T."}),
      row<Rfactor>({"rfactor",
                    new_tensors,
                    {in(&Rfactor::tensor, tensor), in(&Rfactor::axes, axes), in(&Rfactor::name, name)},
                    "Reduces in two stages: NAME reduces these axes, and T what is left.",
                    "NAME has the accumulation type. For Welford it also adds `NAME_m2` and `NAME_count`. "
                    "A running maximum and its sums are factored together."}),
      row<Group>({"group",
                  new_tensors,
                  {in(&Group::tensor, tensor), in(&Group::others, {.name = "U", .repeated = true})},
                  "Computes several reductions in one loop nest, with shared barriers.",
                  "They must be independent, and over the same axes."}),
      row<CacheAfter>(
          {"cache_after",
           new_tensors,
           {in(&CacheAfter::tensor, tensor_or_input), in(&CacheAfter::name, name), via(&CacheAfter::via),
            in(&CacheAfter::reader, {.name = "U", .keyword = "for", .optional = true})},
           "Adds a copy of T that its readers use, or only U, in the first place where it takes T.",
           "T may be an input."}),
      row<CacheBefore>(
          {"cache_before",
           new_tensors,
           {in(&CacheBefore::tensor, tensor), in(&CacheBefore::name, name), via(&CacheBefore::via)},
           "Moves the computation to NAME; T copies it.",
           "NAME takes the reduction axes too."}),
      row<CacheFork>({"cache_fork",
                      new_tensors,
                      {in(&CacheFork::tensor, tensor), in(&CacheFork::name, name), via(&CacheFork::via)},
                      "Adds a copy of an output that is stored in its place.",
                      "T can then stay in registers."}),
      row<SetMemory>({"memory",
                      storage,
                      {in(&SetMemory::tensor, tensor),
                       choice(&SetMemory::memory, {"MEMORY", Choice}, all_of(memory_names))},
                      "Says where T is stored.",
                      "`local` is registers. The default is `auto`."}),
      row<Layout>(
          {"layout",
           storage,
           {in(&Layout::tensor, tensor), in(&Layout::order, axes), in(&Layout::padding, number("N", "pad"))},
           "Stores T in the order of these axes, outermost first, with N spare elements after the last.",
           "Later loop steps leave it as it is. The default is loop order, and logical order in global "
           "memory."}),
      row<Swizzle>(
          {"swizzle",
           storage,
           {in(&Swizzle::tensor, tensor), in(&Swizzle::unit, number("UNIT")),
            in(&Swizzle::panel, number("N", "panel"))},
           "Permutes each stored row in pieces of UNIT elements, so that a column spreads over the banks. "
           "Rows "
           "are first cut into panels of N.",
           "UNIT is a power of two, and 0 switches it off. N divides the rows, and the panels are stored one "
           "after another. Pieces of 16 bytes in rows of 32, 64 or 128 give the hardware's own swizzles.",
           droppable}),
      row<Pipeline>(
          {"pipeline",
           storage,
           {in(&Pipeline::tensor, tensor), in(&Pipeline::depth, number("DEPTH"))},
           "Keeps DEPTH copies of T, and fills them ahead of the serial loop that it is inlined in.",
           "DEPTH is 2 to 16, and 1 switches it off.",
           droppable}),
      row<SetCacheHint>(
          {"cache_hint",
           storage,
           {in(&SetCacheHint::tensor, tensor_or_input),
            choice(&SetCacheHint::hint, {"HINT", Choice}, all_of(cache_hint_names)),
            in(&SetCacheHint::user, {.name = "U", .keyword = "in", .optional = true})},
           "Says how wide accesses to T in global memory use the caches: all of them, or those of U.",
           "`evict_first` (`.cs`) suits the last use of data that would push out something still needed. "
           "`l2_only` (`.cg`) passes L1 by.",
           droppable}),
      row<Specialize>(
          {"specialize",
           kernels,
           {in(&Specialize::sizes, {.name = "SIZE", .kind = Size, .optional = true, .repeated = true})},
           "Compiles the named sizes, or all, in as constants."}),
      row<MagicZero>(
          {"magic_zero",
           kernels,
           {choice(&MagicZero::on, {"STATE", Choice}, {{"off", false}, {"on", true}})},
           "Hides the indices of unrolled loops from the CUDA compiler, which then keeps fewer addresses in "
           "registers.",
           "It costs instructions, so it is off by default.",
           droppable}),
      row<Cluster>(
          {"cluster",
           kernels,
           {in(&Cluster::tensor, tensor), flag(&Cluster::off, "off")},
           "Makes the blocks that T reduces across a cluster, which meets in shared memory.",
           "Every block gets the result, with no workspace and no cooperative launch. From `sm_90` on, for a "
           "constant number of up to 8 blocks.",
           droppable}),
      row<LaunchBounds>({"launch_bounds",
                         kernels,
                         {in(&LaunchBounds::tensor, tensor), in(&LaunchBounds::blocks, number("BLOCKS"))},
                         "Limits the registers of T's kernel, so that a multiprocessor holds BLOCKS blocks; "
                         "0 for no limit.",
                         "It may cause spills, and needs a block of constant size.",
                         droppable}),
      row<Multicast>(
          {"multicast",
           kernels,
           {in(&Multicast::tensor, tensor), flag(&Multicast::off, "off")},
           "Makes the blocks that need the same tile of T a cluster, in which each loads a part for all.",
           "T is loaded `via tma`.",
           droppable}),
      row<Lag>(
          {"lag",
           kernels,
           {in(&Lag::tensor, tensor), flag(&Lag::off, "off")},
           "Runs the `wgmma` of T one iteration behind its loop, beside the arithmetic of the next.",
           "T comes last in a serial loop that it reduces. Its operands are in registers, or in TMA tiles of "
           "two stages or more. An `mma` runs one step along K behind the loads of its fragments.",
           droppable}),
      row<Alternate>(
          {"alternate",
           kernels,
           {in(&Alternate::tensor, tensor), flag(&Alternate::off, "off")},
           "Makes the warpgroups of T's kernel take turns at starting `wgmma`.",
           "One then has the tensor cores while the others do arithmetic. There are 2 to 4, along TIDy.",
           droppable}),
      row<Pingpong>(
          {"pingpong",
           kernels,
           {in(&Pingpong::tensor, tensor), flag(&Pingpong::off, "off")},
           "Deals the iterations of T's outermost serial loop out to two warpgroups, so that one multiplies "
           "while the other runs its epilogue.",
           "The kernel is scheduled for one warpgroup, with `warp_specialize`. Both share its pipelines.",
           droppable}),
      row<WarpSpecialize>(
          {"warp_specialize",
           kernels,
           {in(&WarpSpecialize::tensor, tensor), flag(&WarpSpecialize::off, "off")},
           "Gives the TMA loads of T's kernel warps of their own, which run ahead of the others.",
           {},
           droppable}),
      // The shape is not tunable: there are few, and the largest that fits is the fastest.
      row<Tensorize>(
          {"tensorize",
           numerics,
           {in(&Tensorize::tensor, tensor),
            choice(&Tensorize::family, {"KIND", Choice},
                   {{"mma", MatrixFamily::MmaSync}, {"wgmma", MatrixFamily::Wgmma}, {"off", std::nullopt}}),
            in(&Tensorize::shape, {.name = "MNK", .kind = Integer, .optional = true, .repeated = true})},
           "Runs the last three loops of a matmul on tensor cores, in instructions of this shape. Changes "
           "numerics.",
           "Matmuls of integers and of `f64` keep their numerics.",
           {.changes_numerics = true}}),
      row<Online>(
          {"online",
           numerics,
           {in(&Online::tensor, tensor), in(&Online::others, others)},
           "Lets sums of exp(x - max(x)) be computed in one pass with that maximum. Changes numerics.",
           "If T alone is just such a sum, it joins the maximum's stage; where only one of the two has "
           "`keepdim`, "
           "it becomes `T_online`, which T reshapes. Otherwise the named sums and matmuls, or all that "
           "follow the "
           "maximum T, read its [running base](attention.md#a-running-maximum). It comes before `rfactor` "
           "and `group`.",
           inexact}),
      row<steps::Factor>(
          {"factor",
           numerics,
           {in(&steps::Factor::tensor, tensor),
            in(&steps::Factor::factor, {.name = "F", .takes_inputs = true}), in(&steps::Factor::name, name)},
           "Moves F out of the sum or matmul T: NAME sums the terms without it, and T applies it. Changes "
           "numerics.",
           "F multiplies or divides each term, and is the same along the reduced axes. The tensors in "
           "between "
           "get copies, called `…_unscaled`. If T is a maximum, F is a tensor times a positive number, which "
           "moves.",
           {.changes_numerics = true}}),
      row<Skip>(
          {"skip",
           numerics,
           {in(&Skip::tensor, tensor), in(&Skip::axis, axis), flag(&Skip::off, "off")},
           "Leaves out the iterations of a reduced loop whose terms are all masked. Changes numerics.",
           "The mask is made from `iota`s, lengths or a triangle. Tiles that it leaves whole do not test it. "
           "On the outer half of another split, it only ends the loop where the axis does.",
           inexact}),
      row<Widen>({"widen",
                  numerics,
                  {in(&Widen::tensors, tensors)},
                  "Keeps T in `f32`, without rounding it to its own type. Changes numerics.",
                  "T is a matmul or is elementwise, and all its readers convert it to `f32`.",
                  inexact}),
      row<Atomic>({"atomic",
                   numerics,
                   {in(&Atomic::tensor, tensor)},
                   "Lets a `scatter_add` of floats use atomic adds. Changes numerics.",
                   "The order of its sums, and so their last bits, may then differ from run to run.",
                   inexact}),
      row<Approximate>({"approximate",
                        numerics,
                        {in(&Approximate::tensors, tensors)},
                        "Computes T with the GPU's approximate instruction. Changes numerics.",
                        "For `exp`, `sigmoid`, `div`, `reciprocal`, `sqrt`, `log`, `tanh` and an online sum, "
                        "when computed in "
                        "`f32`.",
                        inexact}),
      row<TanhByExp>({"tanh_by_exp",
                      numerics,
                      {in(&TanhByExp::tensors, tensors)},
                      "Computes T, a tanh, from the approximate exponential, with a small absolute error. "
                      "Changes numerics.",
                      "For `tanh` in `f32`. It takes half the instructions of the exact one, and suits `1 + "
                      "tanh(x)`, whose "
                      "tail `approximate` would lose.",
                      inexact}),
      row<steps::Knob>(
          {"knob",
           knobs,
           {in(&steps::Knob::name, {"NAME", NewKnob}), in(&steps::Knob::number, number("VALUE"))},
           "Names a number. Later steps take it, or an expression such as `NAME/2`, as any factor, depth or "
           "count.",
           "Changing this step changes them all."}),
  };
}

}  // namespace

std::span<const StepSpec> step_table() {
  static const std::vector<StepSpec> table = make_step_table();
  return table;
}

std::string StepSpec::usage() const {
  std::string text(name);
  for (const StepParameter& parameter : parameters) {
    const bool spelled_out = parameter.kind == StepParameter::Kind::Choice && parameter.choices.size() <= 4;
    const std::string part = cat(parameter.keyword, parameter.keyword.empty() ? "" : " ",
                                 spelled_out ? join(parameter.choices, "|") : std::string(parameter.name),
                                 parameter.repeated ? "..." : "");
    text += parameter.optional ? cat(" [", part, ']') : cat(' ', part);
  }
  return text;
}

Step with_arguments(Step step, const std::function<void(const StepParameter&, StepArgument&)>& change) {
  for (const StepParameter& parameter : step.spec().parameters) {
    StepArguments arguments = parameter.get(step);
    for (StepArgument& argument : arguments) change(parameter, argument);
    parameter.set(step, arguments);
  }
  return step;
}

std::vector<std::string> tensors_in(const Step& step) {
  std::vector<std::string> names;
  with_arguments(step, [&](const StepParameter& parameter, const StepArgument& argument) {
    if (parameter.kind == StepParameter::Kind::Tensor || parameter.kind == StepParameter::Kind::NewTensor)
      names.push_back(std::get<std::string>(argument));
  });
  return names;
}

}  // namespace fusescope
