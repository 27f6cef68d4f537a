// fusescope schema
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "fusion/op_table.h"
#include "schedule/step.h"

namespace fusescope::cli {
namespace {

using Schema = nlohmann::ordered_json;

// Draft 7 is the newest that all common editors read. What follows from the tables is added below.
constexpr std::string_view schema_frame = R"json({
  "$schema": "http://json-schema.org/draft-07/schema#",
  "title": "A fusescope fusion",
  "type": "object",
  "required": ["format", "inputs", "ops", "outputs"],
  "properties": {
    "format": {"enum": [1, 2]},
    "name": {"type": "string"},
    "description": {"type": "string"},
    "sizes": {"type": "object", "additionalProperties": {"$ref": "#/definitions/count"}},
    "inputs": {"type": "array", "items": {"$ref": "#/definitions/input"}},
    "ops": {"type": "array", "items": {"$ref": "#/definitions/op"}},
    "outputs": {"type": "array", "items": {"$ref": "#/definitions/output"}},
    "boundaries": {"type": "array", "items": {"$ref": "#/definitions/boundary"}},
    "schedule": {"type": "array", "items": {"$ref": "#/definitions/step"}},
    "notes": {"type": "object", "propertyNames": {"pattern": "^[0-9]+$"}, "additionalProperties": {"type": "string"}},
    "history": {"type": "object"},
    "origins": {"type": "object"},
    "limits": {
      "type": "object",
      "properties": {
        "registers": {"$ref": "#/definitions/count"},
        "spill_bytes": {"$ref": "#/definitions/count"},
        "bank_conflicts": {"$ref": "#/definitions/count"}
      },
      "additionalProperties": false
    }
  },
  "definitions": {
    "name": {"type": "string", "minLength": 1},
    "names": {"type": ["string", "array"], "items": {"$ref": "#/definitions/name"}},
    "count": {"type": "integer", "minimum": 0},
    "flag": {"type": "boolean"},
    "integer": {"type": "integer"},
    "integers": {"type": ["array", "integer"], "items": {"type": "integer"}},
    "number": {"anyOf": [{"type": ["number", "boolean"]}, {"enum": ["inf", "-inf", "nan"]}]},
    "extent": {"type": ["integer", "string"], "description": "An integer, or an expression of sizes such as N/2."},
    "extents": {"type": ["array", "integer", "string"], "items": {"$ref": "#/definitions/extent"}},
    "extent_pairs": {
      "type": "array",
      "items": {"type": "array", "items": {"$ref": "#/definitions/extent"}, "minItems": 2, "maxItems": 2}
    },
    "input": {
      "type": "object",
      "required": ["name", "dtype"],
      "properties": {
        "name": {"$ref": "#/definitions/name"},
        "dtype": {"$ref": "#/definitions/type"},
        "shape": {"$ref": "#/definitions/extents"},
        "strides": {"$ref": "#/definitions/extents"},
        "range": {"type": "array", "items": {"type": ["number", "boolean"]}, "minItems": 2, "maxItems": 2},
        "value": {"$ref": "#/definitions/number"}
      },
      "additionalProperties": false,
      "oneOf": [{"required": ["shape"]}, {"required": ["value"]}],
      "dependencies": {"strides": ["shape"], "range": ["shape"]}
    },
    "output": {
      "type": ["string", "object"],
      "required": ["name"],
      "properties": {
        "name": {"$ref": "#/definitions/name"},
        "overwrites": {"$ref": "#/definitions/name"},
        "stride_order": {"$ref": "#/definitions/integers"}
      },
      "additionalProperties": false
    },
    "boundary": {
      "type": "object",
      "required": ["out", "op"],
      "properties": {
        "out": {"$ref": "#/definitions/names"},
        "op": {"$ref": "#/definitions/name"},
        "in": {"$ref": "#/definitions/names"}
      },
      "additionalProperties": false
    }
  }
})json";

Schema defined(std::string_view name) { return {{"$ref", cat("#/definitions/", name)}}; }

/// A list of `least` to `most` items of these types. One such item may stand for a list of one.
Schema list_of(Schema types, size_t least, std::optional<size_t> most) {
  Schema list = {{"type", "array"}, {"items", {{"type", types}}}, {"minItems", least}};
  if (most) list["maxItems"] = *most;
  if (least <= 1 && most != 0) {
    types.push_back("array");
    list["type"] = std::move(types);
  }
  return list;
}

Schema op_schema(const OpSpec& op) {
  // In the order of AttributeSpec::Kind.
  using Kind = AttributeSpec::Kind;
  constexpr EnumTable<Kind, const char*> kinds = {{{Kind::Flag, "flag"},
                                                   {Kind::Integer, "integer"},
                                                   {Kind::Integers, "integers"},
                                                   {Kind::Number, "number"},
                                                   {Kind::Type, "type"},
                                                   {Kind::Extent, "extent"},
                                                   {Kind::Extents, "extents"},
                                                   {Kind::ExtentPairs, "extent_pairs"}}};
  Schema required = Schema::array();
  if (op.required_operands > 0) required.push_back("in");
  Schema properties = {{"out", list_of(Schema::array({"string"}), op.results.size(), op.results.size())},
                       {"op", {{"description", cat(op.usage(true), "\n", op.summary)}}},
                       {"in", list_of(Schema::array({"string", "number", "boolean"}), op.required_operands,
                                      op.variadic ? std::nullopt : std::optional(op.operands.size()))}};
  for (const AttributeSpec& attribute : op.attributes) {
    properties[attribute.name] = defined(kinds[attribute.kind]);
    if (attribute.required) required.push_back(attribute.name);
  }
  return {{"if", {{"required", {"op"}}, {"properties", {{"op", {{"const", op.name}}}}}}},
          {"then", {{"required", required}, {"properties", properties}, {"additionalProperties", false}}}};
}

}  // namespace

int print_schema() {
  Schema schema = Schema::parse(schema_frame);
  Schema& definitions = schema["definitions"];
  definitions["type"] = {{"enum", dtype_names}};

  const std::string steps = join(step_table(), "|", [](const StepSpec& step) { return step.name; });
  definitions["step"] = {{"type", "string"}, {"pattern", cat("^(", steps, ")( |$)")}};

  Schema op = {{"type", "object"}, {"required", Schema::array({"out", "op"})}};
  for (const OpSpec& spec : op_table()) {
    op["properties"]["op"]["enum"].push_back(spec.name);
    op["allOf"].push_back(op_schema(spec));
  }
  definitions["op"] = std::move(op);
  print(schema.dump(2) + '\n');
  return 0;
}

}  // namespace fusescope::cli
