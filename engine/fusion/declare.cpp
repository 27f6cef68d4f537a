#include "fusion/declare.h"

#include <algorithm>
#include <cmath>

#include "algebra/print.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "fusion/formula.h"
#include "fusion/rules.h"

namespace fusescope {
namespace {

constexpr size_t longest_name = 1024;
constexpr size_t most_operands = 4096;

[[noreturn]] void reject_tensor_count(std::string_view path) {
  reject(path, "tensor-limit", cat("a fusion can have at most ", max_tensors, " tensors and sizes"));
}

void require_printable(std::string_view name, std::string_view path) {
  if (name.size() > longest_name)
    reject(path, "length-limit", cat("a name can have at most ", longest_name, " bytes"));
  if (std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; })) {
    reject(path, "bad-name", "a name cannot contain a line break or another control character");
  }
}

void require_new_name(const Fusion& fusion, std::string_view name, std::string_view path) {
  if (name.empty()) reject(path, "bad-name", "a name cannot be empty");
  require_printable(name, path);
  if (name == "inf" || name == "-inf" || name == "nan" || parse_integer(name)) {
    reject(path, "bad-name", cat("`", name, "` is a number, so it cannot be a name"));
  }
  const bool is_size = fusion.find_size(name) != nullptr;
  if (is_size || fusion.find(name)) {
    reject(path, "repeated-name",
           cat("there is already a ", is_size ? "size" : "tensor", " named `", name, "`"));
  }
  if (fusion.tensors.size() + fusion.sizes.size() >= max_tensors) reject_tensor_count(path);
}

void require_extents(const Tensor& tensor) {
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    if (!less(tensor.shape[axis], 0).is(1)) continue;
    reject(cat("shape[", axis, "]"), "negative-extent",
           cat("an extent cannot be ", to_string(tensor.shape[axis]), "; name a size for one that varies"));
  }
}

/// Whether the type holds the number, rounding aside.
bool holds(DType type, const Number& number) {
  if (is_float(type) || is_complex(type)) return true;
  if (as_double(number) != static_cast<double>(as_integer(number))) return false;
  const auto [least, most] = integer_limits(type);
  return as_integer(number) >= least && as_integer(number) <= most;
}

void read_scalar(const FieldReader& reader, Tensor& input) {
  for (const std::string_view key : {"shape", "strides", "range"}) {
    if (reader.find(key)) {
      reject(key, "scalar-with-shape",
             cat("an input with a `value` is a run-time scalar and has no `", key, "`"));
    }
  }
  if (is_complex(input.dtype) || is_fp8(input.dtype)) {
    reject("dtype", "unsupported-type",
           cat("a run-time scalar cannot be ", name_of(input.dtype), "; use a tensor with the shape []"));
  }
  const Item value = reader.get("value");
  input.value = value.number();
  if (!holds(input.dtype, *input.value)) value.expected(cat("a value of type ", name_of(input.dtype)));
}

void read_range(const Item& range, Tensor& input) {
  const std::vector<Item> ends = range.items();
  if (ends.size() != 2) range.expected("a [low, high] pair");
  for (const Item& end : ends) {
    if (!std::isfinite(as_double(end.number())) || !holds(input.dtype, end.number())) {
      end.expected(cat("a finite value of type ", name_of(input.dtype)));
    }
  }
  input.range = {as_double(ends[0].number()), as_double(ends[1].number())};
  if (input.range->first > input.range->second)
    reject(range.path, "empty-range", "the range ends before it starts");
}

void read_layout(const FieldReader& reader, Tensor& input) {
  const std::optional<Item> shape = reader.find("shape");
  if (!shape) reject("", "missing-key", "an input needs a `shape`, or a `value` if it is a run-time scalar");
  for (const Item& extent : shape->items()) input.shape.push_back(extent.expr());
  if (input.rank() > max_rank)
    reject("shape", "rank-limit", cat("a tensor can have at most ", max_rank, " axes"));
  require_extents(input);
  input.margins.resize(input.rank());
  if (const std::optional<Item> strides = reader.find("strides")) {
    for (const Item& stride : strides->one_per_axis(input.rank())) {
      input.strides.push_back(stride.expr());
      if (less(input.strides.back(), 0).is(1)) stride.expected("a stride of at least 0");
    }
  }
  if (const std::optional<Item> range = reader.find("range")) read_range(*range, input);
}

const OpSpec& read_op_name(const Item& name) {
  if (const OpSpec* spec = find_op(name.word())) return *spec;
  if (std::ranges::contains(formula_functions(), name.word())) {
    reject(name.path, "unknown-op",
           cat("`", name.word(),
               "` is no single op, so JSON cannot name it; the console and a fusion in text can"));
  }
  std::vector<std::string> names;
  for (const OpSpec& spec : op_table()) names.emplace_back(spec.name);
  reject(name.path, "unknown-op", cat("unknown op `", name.word(), "`", did_you_mean(name.word(), names)));
}

void read_operands(OpCall& call) {
  const OpSpec& spec = call.spec;
  if (const std::optional<Item> operands = call.find("in")) {
    if (operands->term.list() != nullptr && operands->term.list()->size() > most_operands)
      reject("in", "operand-limit", cat("an op can have at most ", most_operands, " operands"));
    for (const Item& operand : operands->items()) call.op.in.push_back(operand.operand());
  }
  const size_t count = call.op.in.size();
  if (count >= spec.required_operands && (count <= spec.operands.size() || spec.variadic)) return;
  const bool exact = spec.required_operands == spec.operands.size();
  const bool too_few = count < spec.required_operands;
  reject("in", "operand-count",
         cat("`", spec.name, "` takes ",
             exact     ? ""
             : too_few ? "at least "
                       : "at most ",
             count_of(too_few ? spec.required_operands : spec.operands.size(), "operand"), ", but has ",
             count, "; as in ", spec.usage(true)));
}

std::vector<std::string> read_result_names(const OpCall& call) {
  const std::vector<Item> items = call.get("out").items();
  if (items.size() != call.spec.results.size()) {
    reject("out", "result-count",
           cat("`", call.spec.name, "` has ", count_of(call.spec.results.size(), "result"), " (",
               join(call.spec.results, ", "), "), but ", count_of(items.size(), "name is", "names are"),
               " given"));
  }
  std::vector<std::string> names;
  for (const Item& item : items) {
    require_new_name(call.fusion(), item.word(), item.path);
    if (std::ranges::contains(names, item.word())) {
      reject(item.path, "repeated-name", cat("two results are named `", item.word(), "`"));
    }
    names.push_back(item.word());
  }
  return names;
}

TensorId read_overwritten(const Item& item, const Tensor& result) {
  const TensorId id = item.tensor();
  const Tensor& input = item.fusion.tensors[id];
  if (input.producer || input.is_scalar()) {
    reject(item.path, "bad-overwrite",
           cat("`", input.name, "` is not a tensor input, so it cannot be overwritten"));
  }
  if (input.dtype != result.dtype || !std::ranges::equal(input.shape, result.shape, same_extent)) {
    reject(item.path, "bad-overwrite",
           cat("`", result.name, "` is ", type_text(result.dtype, result.shape), ", so it cannot overwrite `",
               input.name, "`, which is ", type_text(input.dtype, input.shape)));
  }
  if (item.fusion.is_overwritten(id)) {
    reject(item.path, "bad-overwrite", cat("another output overwrites `", input.name, "` already"));
  }
  return id;
}

Fields input_fields(const Tensor& input) {
  Fields fields = {{"name", input.name}, {"dtype", input.dtype}};
  if (input.value) fields.emplace_back("value", *input.value);
  if (!input.value) fields.emplace_back("shape", input.shape);
  if (!input.strides.empty()) fields.emplace_back("strides", input.strides);
  if (input.range) {
    const auto tidy = [](double end) {
      return end == std::floor(end) && std::abs(end) < 0x1p53 ? Number(as_integer(end)) : Number(end);
    };
    fields.emplace_back("range", std::pair(tidy(input.range->first), tidy(input.range->second)));
  }
  return fields;
}

Fields op_fields(const Fusion& fusion, OpId id) {
  const Op& op = fusion.ops[id];
  const Overloaded spell = {[&](TensorId tensor) { return term_of(fusion.tensors[tensor].name); },
                            [](const auto& other) { return term_of(other); }};
  Term::List results;
  Term::List operands;
  for (const TensorId result : op.out) results.push_back(spell(result));
  for (const Operand& operand : op.in) operands.push_back(std::visit(spell, operand));
  Fields fields = {{"out", results.size() == 1 ? results.front() : Term{results}}, {"op", name_of(op.kind)}};
  if (!operands.empty()) fields.emplace_back("in", operands);
  fields.insert(fields.end(), fusion.written[id].begin(), fusion.written[id].end());
  return fields;
}

Fields output_fields(const Fusion& fusion, const Output& output) {
  Fields fields = {{"name", fusion.tensors[output.tensor].name}};
  if (output.overwrites) fields.emplace_back("overwrites", fusion.tensors[output.overwrites].name);
  if (!output.stride_order.empty()) fields.emplace_back("stride_order", output.stride_order);
  return fields;
}

void within(const std::string& path, Result<void> result) {
  if (result) return;
  std::string& inner = result.error().place.path;
  inner = inner.empty() ? path : cat(path, ".", inner);
  fail(std::move(result.error()));
}

}  // namespace

Result<void> check_new_name(const Fusion& fusion, std::string_view name) {
  return catch_failure([&] { require_new_name(fusion, name, ""); });
}

Result<void> declare_size(Fusion& fusion, const std::string& name, const Term& value) {
  return catch_failure([&] {
    require_new_name(fusion, name, "");
    const Item item = {value, "", fusion};
    if (item.integer() < 0) item.expected("a size of at least 0");
    fusion.add_size({name, item.integer()});
  });
}

Result<void> declare_input(Fusion& fusion, const Fields& fields) {
  return catch_failure([&] {
    const FieldReader reader(fusion, fields);
    reader.allow_only({"name", "dtype", "shape", "strides", "range", "value"}, "an input");
    const Item name = reader.get("name");
    require_new_name(fusion, name.word(), name.path);
    Tensor input = {.name = name.word(), .dtype = reader.get("dtype").dtype()};
    (reader.find("value") ? read_scalar : read_layout)(reader, input);
    fusion.inputs.push_back(fusion.add_tensor(std::move(input)));
  });
}

Result<void> declare_op(Fusion& fusion, const Fields& fields) {
  return catch_failure([&] {
    OpCall call(fusion, fields, read_op_name(FieldReader(fusion, fields).get("op")));
    std::vector<std::string> keys = {"out", "op", "in"};
    for (const AttributeSpec& attribute : call.spec.attributes) keys.emplace_back(attribute.name);
    call.allow_only(keys, cat("`", call.spec.name, "`"));
    Fields written;
    for (const AttributeSpec& attribute : call.spec.attributes) {
      if (const std::optional<Item> item = call.find(attribute.name)) {
        // Every list has at most one entry an axis.
        if (item->term.list() != nullptr && item->term.list()->size() > max_rank)
          reject(item->path, "rank-limit", cat("a tensor can have at most ", max_rank, " axes"));
        written.emplace_back(attribute.name, attribute.name == "dtype" ? term_of(item->dtype()) : item->term);
      } else if (attribute.required) {
        reject("", "missing-key",
               cat("`", call.spec.name, "` needs `", attribute.name, "`, as in ", call.spec.usage()));
      }
    }
    const std::vector<std::string> names = read_result_names(call);
    call.op.kind = call.spec.kind;
    read_operands(call);
    call.spec.rule(call);
    for (const Tensor& result : call.results) require_extents(result);

    for (size_t i = 0; i < names.size(); ++i) {
      call.results[i].name = names[i];
      call.results[i].producer = OpId(fusion.ops.size());
      call.op.out.push_back(fusion.add_tensor(std::move(call.results[i])));
    }
    for (SizeCondition& condition : call.conditions) {
      condition.tensor = call.op.out.front();
      fusion.conditions.push_back(std::move(condition));
    }
    fusion.ops.add(std::move(call.op));
    fusion.written.add(std::move(written));
  });
}

Result<void> declare_output(Fusion& fusion, const Fields& fields) {
  return catch_failure([&] {
    const FieldReader reader(fusion, fields);
    reader.allow_only({"name", "overwrites", "stride_order"}, "an output");
    Output output = {.tensor = reader.get("name").tensor()};
    const Tensor& result = fusion.tensors[output.tensor];
    if (!result.producer || fusion.output_of(output.tensor) != nullptr) {
      reject("name", result.producer ? "repeated-output" : "output-is-input",
             cat("`", result.name, "` is ", result.producer ? "an output already" : "an input",
                 "; copy it with `set` and make the copy an output"));
    }
    if (const std::optional<Item> input = reader.find("overwrites")) {
      output.overwrites = read_overwritten(*input, result);
    }
    if (const std::optional<Item> order = reader.find("stride_order")) {
      if (output.overwrites) {
        reject(order->path, "bad-overwrite", "an output that overwrites an input has that input's strides");
      }
      output.stride_order = order->axes(order->one_per_axis(result.rank()).size());
    }
    fusion.add_output(std::move(output));
  });
}

Result<void> declare_boundary(Fusion& fusion, const Fields& fields) {
  return catch_failure([&] {
    const FieldReader reader(fusion, fields);
    reader.allow_only({"out", "op", "in"}, "a boundary");
    Boundary boundary = {.op = reader.get("op").word()};
    if (boundary.op.empty())
      reject("op", "bad-name", "a boundary needs the name of the op that it stands for");
    require_printable(boundary.op, "op");
    for (const Item& item : reader.get("out").items()) {
      const TensorId result = item.tensor();
      if (fusion.tensors[result].producer) {
        reject(item.path, "bad-boundary",
               cat("`", item.word(), "` is computed by an op, but a boundary's results are inputs"));
      }
      if (fusion.boundary_of(result) != nullptr || std::ranges::contains(boundary.out, result))
        reject(item.path, "bad-boundary", cat("`", item.word(), "` is a boundary's result already"));
      boundary.out.push_back(result);
    }
    if (boundary.out.empty()) reject("out", "result-count", "a boundary needs at least one result");
    const std::optional<Item> operands = reader.find("in");
    for (const Item& item : operands ? operands->items() : std::vector<Item>()) {
      const TensorId operand = boundary.in.emplace_back(item.tensor());
      if (std::ranges::contains(boundary.out, operand))
        reject(item.path, "bad-boundary", cat("`", item.word(), "` would depend on itself"));
      if (fusion.tensors[operand].producer && fusion.output_of(operand) == nullptr) {
        reject(
            item.path, "bad-boundary",
            cat("`", boundary.op, "` is not compiled, so its operand `", item.word(), "` must be an output"));
      }
    }
    fusion.add_boundary(std::move(boundary));
  });
}

Declarations declarations_of(const Fusion& fusion) {
  Declarations result = {.name = fusion.name};
  for (const Size& size : fusion.sizes) result.sizes.emplace_back(size.name, size.value);
  for (const TensorId input : fusion.inputs) result.inputs.push_back(input_fields(fusion.tensors[input]));
  for (const OpId op : fusion.ops.ids()) result.ops.push_back(op_fields(fusion, op));
  for (const Output& output : fusion.outputs) result.outputs.push_back(output_fields(fusion, output));
  for (const Boundary& boundary : fusion.boundaries)
    result.boundaries.push_back(declaration_of(fusion, boundary));
  return result;
}

Fields declaration_of(const Fusion& fusion, TensorId tensor) {
  const Tensor& declared = fusion.tensors[tensor];
  return declared.producer ? op_fields(fusion, declared.producer) : input_fields(declared);
}

Fields declaration_of(const Fusion& fusion, const Boundary& boundary) {
  const auto names = [&](const std::vector<TensorId>& tensors) {
    Term::List list;
    for (const TensorId tensor : tensors) list.push_back(term_of(fusion.tensors[tensor].name));
    return list;
  };
  return {{"out", names(boundary.out)}, {"op", boundary.op}, {"in", names(boundary.in)}};
}

Result<Fusion> declare_all(const Declarations& declarations) {
  return catch_failure([&] {
    require_printable(declarations.name, "name");
    if (declarations.sizes.size() + declarations.inputs.size() + declarations.ops.size() > max_tensors)
      reject_tensor_count("ops");
    Fusion fusion = {.name = declarations.name};
    for (const Field& size : declarations.sizes) {
      within("sizes." + size.key, declare_size(fusion, size.key, size.value));
    }
    const auto declare_each = [&](std::string_view key, const std::vector<Fields>& list, auto declare) {
      for (size_t i = 0; i < list.size(); ++i) within(cat(key, "[", i, "]"), declare(fusion, list[i]));
    };
    declare_each("inputs", declarations.inputs, declare_input);
    declare_each("ops", declarations.ops, declare_op);
    declare_each("outputs", declarations.outputs, declare_output);
    declare_each("boundaries", declarations.boundaries, declare_boundary);
    or_fail(check_sizes(fusion));
    return fusion;
  });
}

}  // namespace fusescope
