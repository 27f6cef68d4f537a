// Ops that move data, and the extents that they are given.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/nvfuser/definition.h"

namespace fusescope::nvfuser {
namespace {

const std::vector<Value>& one_an_axis(const Value& list, size_t rank) {
  if (list.items().size() != rank)
    list.expected(cat("one entry for each of ", count_of(static_cast<int64_t>(rank), "axis", "axes")));
  return list.items();
}

/// Unifies the runs of axes that hold the same elements, so that those which a reshape keeps stay themselves.
void unify_runs(SizeSolver& sizes, std::span<const Expr> from, std::span<const Expr> to) {
  Expr left = 1;
  Expr right = 1;
  while (!from.empty() || !to.empty()) {
    const bool from_left = to.empty() || (!from.empty() && sizes.value(left) <= sizes.value(right));
    std::span<const Expr>& side = from_left ? from : to;
    (from_left ? left : right) = (from_left ? left : right) * side.front();
    side = side.subspan(1);
    if (sizes.value(left) != sizes.value(right)) continue;
    sizes.unify(left, right);
    left = right = 1;
  }
}

}  // namespace

Value Definition::size_value(const Expr& size, int64_t value) {
  return {Scalar{DType::I64, value, size.is_constant() ? std::nullopt : std::optional(size)}};
}

Expr Definition::integer(const Value& value) {
  const Scalar scalar = value.scalar();
  if (!scalar.size && scalar.tensor && !is_complex(scalar.dtype)) {
    note(
        "fixed-size",
        "a size is computed with more than integer arithmetic, so it is fixed at its value for these inputs");
    return recording_.settle(scalar.tensor);
  }
  if (!scalar.size) return value.integer();
  if (!scalar.tensor) return *scalar.size;
  std::optional<Expr>& as_size = recording_.tensors[scalar.tensor].as_size;
  if (as_size) recording_.sizes.unify(*as_size, *scalar.size);
  as_size = scalar.size;
  return *scalar.size;
}

Expr Definition::extent(const Value& value) {
  const Expr given = integer(value);
  const int64_t number = recording_.sizes.value(given);
  if (number > 1)
    return given.is_constant() ? recording_.sizes.fresh(number, SizeSolver::Source::Literal) : given;
  recording_.sizes.pin(given);
  return number;
}

std::vector<Expr> Definition::extents(const Value& list) {
  if (list.items().size() > max_rank) list.expected(cat("a shape of at most ", max_rank, " axes"));
  std::vector<Expr> shape;
  for (const Value& item : list.items()) shape.push_back(extent(item));
  return shape;
}

TensorId Definition::expand(TensorId tensor, std::vector<Expr> shape) {
  const std::vector<Expr> own = recording_.shape(tensor);
  bool grows = shape.size() != own.size();
  for (size_t axis = 0; axis < own.size() && own.size() <= shape.size(); ++axis) {
    Expr& wanted = shape[shape.size() - own.size() + axis];
    if (wanted.is(-1)) wanted = own[axis];
    if (!own[axis].is(1)) recording_.sizes.unify(own[axis], wanted);
    grows |= recording_.sizes.value(wanted) != recording_.sizes.value(own[axis]);
  }
  return grows ? recording_.add(OpKind::Expand, {tensor}, {{"shape", shape}}) : tensor;
}

TensorId Definition::broadcast_in_dim(const Call& call) {
  const std::vector<Value> given = call.bind("arg shape|output_shape broadcast_dims");
  TensorId tensor = given[0].tensor();
  const std::vector<Expr> shape = extents(given[1]);
  std::vector<int64_t> kept;
  for (const Value& place : one_an_axis(given[2], recording_.rank(tensor))) {
    kept.push_back(static_cast<int64_t>(position_among(place.integer(), shape.size())));
    if (kept.size() > 1 && kept.back() <= kept.end()[-2])
      throw ScriptError("axis-order", "`broadcast_dims` must ascend");
  }
  std::vector<int64_t> added;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!std::ranges::contains(kept, axis)) added.push_back(axis);
  }
  if (!added.empty()) tensor = recording_.add(OpKind::Broadcast, {tensor}, {{"axes", added}});
  return expand(tensor, shape);
}

TensorId Definition::reshape(TensorId tensor, std::vector<Expr> shape) {
  SizeSolver& sizes = recording_.sizes;
  const std::vector<Expr> own = recording_.shape(tensor);
  if (std::ranges::count(shape, Expr(-1)) == 1) {
    Expr& open = *std::ranges::find(shape, Expr(-1));
    open = 1;
    const int64_t all = sizes.value(product(own));
    const int64_t others = sizes.value(product(shape));
    if (others > 0 && all % others != 0) sizes.unify(product(own), product(shape));
    open = others > 0 && all % others == 0 ? extent(integer_value(all / others)) : -1;
  }
  if (sizes.value(product(own)) != sizes.value(product(shape))) {
    sizes.unify(product(own), product(shape));
  } else if (!product(own).is(0)) {
    unify_runs(sizes, own, shape);
  }
  return recording_.add(OpKind::Reshape, {tensor}, {{"shape", shape}});
}

TensorId Definition::squeeze(const Call& call) {
  const bool is_old = !call.keyword("original_shape").is<None>() ||
                      (call.positional.size() == 3 && call.positional[2].is<List>());
  const std::vector<Value> given =
      call.bind(is_old ? "arg original_shape dims" : "arg dims squeeze_expanded?");
  TensorId tensor = given[0].tensor();
  const std::vector<int64_t> axes = given[is_old ? 2 : 1].integers();
  const std::vector<Expr> own = recording_.shape(tensor);
  std::vector<Expr> first = own;
  for (const int64_t axis : axes) first[position_among(axis, own.size())] = 1;
  if (first != own && !is_old && given[2].truth()) {
    tensor =
        recording_.add(OpKind::Slice, {tensor}, {{"start", std::vector<Expr>(own.size())}, {"stop", first}});
  } else {
    for (size_t axis = 0; axis < own.size(); ++axis) recording_.sizes.unify(own[axis], first[axis]);
  }
  return axes.empty() ? tensor : recording_.add(OpKind::Squeeze, {tensor}, {{"axes", axes}});
}

TensorId Definition::slice(const Call& call) {
  const std::vector<Value> given = call.bind("arg start_indices end_indices strides? manual_normalization?");
  SizeSolver& sizes = recording_.sizes;
  const std::vector<Expr> own = recording_.shape(given[0].tensor());
  const auto bound = [&](const Value& list, size_t axis) {
    const Expr place = integer(one_an_axis(list, own.size())[axis]);
    const int64_t number = sizes.value(place);
    if (number < 0) throw ScriptError("bad-slice", cat("a slice's bound cannot be ", number));
    return number >= sizes.value(own[axis]) ? own[axis] : place.is_constant() ? sizes.bound(number) : place;
  };
  std::vector<Expr> start;
  std::vector<Expr> stop;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    start.push_back(bound(given[1], axis));
    stop.push_back(bound(given[2], axis));
    if (sizes.value(integer(given[2].items()[axis])) < sizes.value(integer(given[1].items()[axis])))
      throw ScriptError("bad-slice", cat("on axis ", axis, ", the slice ends before it starts"));
    if (sizes.value(stop.back()) <= sizes.value(start.back())) stop.back() = start.back();
  }
  NamedArgs attributes = {{"start", start}, {"stop", stop}};
  if (given[3].truth() && given[3].integers() != std::vector<int64_t>(own.size(), 1))
    attributes.emplace_back("step", given[3].integers());
  return recording_.add(OpKind::Slice, {given[0].tensor()}, std::move(attributes));
}

TensorId Definition::pad(const Call& call) {
  const std::vector<Value> given = call.bind("arg pad_widths value?");
  TensorId tensor = given[0].tensor();
  const std::vector<Expr> own = recording_.shape(tensor);
  const std::vector<Value>& listed = given[1].items();
  if (listed.size() % 2 != 0 || listed.size() > 2 * own.size())
    given[1].expected("a pair of widths for each padded axis");
  std::vector widths(own.size(), std::vector<Expr>(2));
  std::vector<Expr> start(own.size());
  std::vector<Expr> stop = own;
  for (size_t k = 0; k < listed.size(); ++k) {
    const size_t axis = own.size() - 1 - k / 2;
    const Expr width = integer(listed[k]);
    const int64_t number = recording_.sizes.value(width);
    if (number >= 0) {
      widths[axis][k % 2] = width.is_constant() ? recording_.sizes.bound(number) : width;
    } else if (k % 2 == 0) {
      start[axis] = -width;
    } else {
      stop[axis] = own[axis] + width;
    }
  }
  for (size_t axis = 0; axis < own.size(); ++axis) {
    // It crops more than there is at one end, and so part of what it pads at the other.
    const Expr lacking = start[axis] - stop[axis];
    if (recording_.sizes.value(lacking) <= 0) continue;
    Expr& other = widths[axis][start[axis].is(0) ? 0 : 1];
    other = other - lacking;
    start[axis] = stop[axis] = 0;
  }
  if (stop != own || start != std::vector<Expr>(own.size()))
    tensor = recording_.add(OpKind::Slice, {tensor}, {{"start", start}, {"stop", stop}});
  const Scalar fill = given[2].is<None>() ? Scalar{.value = int64_t{0}} : given[2].scalar();
  const Number value = number_like(recording_.dtype(tensor), fill.is_constant() ? fill.value : false);
  const TensorId padded = recording_.add(OpKind::Pad, {tensor}, {{"widths", widths}, {"value", value}});
  if (fill.is_constant()) return padded;
  const TensorId all =
      recording_.add(OpKind::Full, {}, {{"shape", recording_.shape(tensor)}, {"value", Number(true)}});
  const TensorId inside = recording_.add(OpKind::Pad, {all}, {{"widths", widths}});
  return elementwise(OpKind::Where, {{inside}, {padded}, cast(given[2], recording_.dtype(tensor))}, false)
      .tensor();
}

TensorId Definition::concatenate(const Call& call) {
  const std::vector<Value> given = call.bind("tensors dim? manual_padding?");
  if (given[0].items().empty()) given[0].expected("at least one tensor");
  const std::vector<Expr> first = recording_.shape(given[0].items().front().tensor());
  const size_t joined = position_among(given[1].is<None>() ? 0 : given[1].integer(), first.size());
  std::vector<Arg> parts;
  int64_t offset = 0;
  for (const Value& item : given[0].items()) {
    TensorId part = item.tensor();
    if (given[2].truth() && given[0].items().size() > 1) {
      const RecordedOp* padding = recording_.producer(part, OpKind::Pad);
      if (padding == nullptr)
        throw ScriptError("script-call",
                          "with `manual_padding`, each operand of `cat` is the result of a `pad`");
      const Arg& widths = std::get<std::vector<Arg>>(padding->attributes.front().second.held).at(joined);
      const Expr before = std::get<Expr>(std::get<std::vector<Arg>>(widths.held).front().held);
      if (recording_.sizes.value(before) != offset)
        throw ScriptError(
            "script-call",
            "with `manual_padding`, each operand of `cat` is padded to start where the last one ends");
      part = std::get<TensorId>(padding->in.front().held);
    }
    const std::vector<Expr> own = recording_.shape(part);
    for (size_t axis = 0; axis < own.size() && own.size() == first.size(); ++axis) {
      if (axis == joined) offset += recording_.sizes.value(own[axis]);
      if (axis != joined) recording_.sizes.unify(first[axis], own[axis]);
    }
    parts.emplace_back(part);
  }
  return recording_.add(OpKind::Cat, std::move(parts), {{"axis", static_cast<int64_t>(joined)}});
}

std::optional<Value> Definition::movement_op(const Call& call) {
  const std::string& name = call.name;
  if (name == "broadcast_in_dim") return Value{broadcast_in_dim(call)};
  if (name == "squeeze") return Value{squeeze(call)};
  if (name == "slice") return Value{slice(call)};
  if (name == "pad") return Value{pad(call)};
  if (name == "cat") return Value{concatenate(call)};
  if (name == "reshape" || name == "view") {
    const bool is_old = call.positional.size() + call.keywords.size() == 3;
    const std::vector<Value> given = call.bind(is_old ? "arg original_shape new_shape" : "arg new_shape");
    const std::vector<Expr> own = recording_.shape(given[0].tensor());
    for (size_t axis = 0; is_old && axis < own.size(); ++axis)
      recording_.sizes.unify(own[axis], extent(one_an_axis(given[1], own.size())[axis]));
    return Value{reshape(given[0].tensor(), extents(given.back()))};
  }
  if (name == "expand") {
    const std::vector<Value> given = call.bind("arg shape");
    return Value{expand(given[0].tensor(), extents(given[1]))};
  }
  if (name == "broadcast") {
    const std::vector<Value> given = call.bind("arg is_broadcast_dim");
    std::vector<int64_t> added;
    for (int64_t axis = 0; axis < std::ssize(given[1].items()); ++axis) {
      if (given[1].items()[axis].truth()) added.push_back(axis);
    }
    if (given[1].items().size() != added.size() + recording_.rank(given[0].tensor()))
      throw ScriptError("wrong-length", "`is_broadcast_dim` needs one False for each axis of the operand");
    return added.empty() ? given[0]
                         : Value{recording_.add(OpKind::Broadcast, {given[0].tensor()}, {{"axes", added}})};
  }
  if (name == "permute") {
    const std::vector<Value> given = call.bind("arg dims");
    return Value{recording_.add(OpKind::Permute, {given[0].tensor()}, {{"axes", given[1].integers()}})};
  }
  if (name == "triu") {
    const std::vector<Value> given = call.bind("arg diagonal?");
    return Value{recording_.add(OpKind::Triu, {given[0].tensor()},
                                {{"diagonal", given[1].is<None>() ? 0 : integer(given[1])}})};
  }
  if (name == "stride_order" || name == "segment_set") {
    const std::vector<Value> given = call.bind(name == "segment_set" ? "arg" : "arg stride_order");
    const TensorId copy = recording_.add(OpKind::Set, {given[0].tensor()});
    if (name == "segment_set") schedule_.cut_after(copy, recording_.line);
    if (name == "stride_order") stride_orders_[copy] = given[1].integers();
    return Value{copy};
  }
  if (name == "at") {
    const std::vector<Value> given = call.bind("arg index");
    return given[0].items()[position_among(given[1].integer(), given[0].items().size(), "index")];
  }
  if (name != "size" && name != "shape" && name != "tensor_sizes") return std::nullopt;
  const std::vector<Value> given = call.bind(name == "size" ? "arg dim" : "arg");
  std::vector<Value> all;
  for (const Expr& size : recording_.shape(given[0].tensor()))
    all.push_back(size_value(size, recording_.sizes.value(size)));
  return name == "size" ? all[position_among(given[1].integer(), all.size())] : list_of(all);
}

}  // namespace fusescope::nvfuser
