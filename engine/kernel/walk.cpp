#include "kernel/walk.h"
#include "kernel/fields.h"

namespace fusescope::ir {
namespace {

template <class AnyBlock>
struct BlockLister : FieldLister {
  std::vector<AnyBlock*> found;
  void block(AnyBlock& inner) { found.push_back(&inner); }
};

/// Either the reads or the writes.
struct AccessLister : FieldLister {
  const std::function<void(const Access&)>& visit;
  bool of_writes = false;

  void place(const Element& element, PlaceUse use, Reach /*reach*/) const {
    if (of_writes ? writes(use) : reads(use)) visit({element.buffer, element.index, of_writes});
  }
};

struct ElementRewriter : FieldLister {
  const std::function<void(Element&, bool writes)>& change;

  void place(Element& element, PlaceUse use, Reach /*reach*/) const { change(element, writes(use)); }
  void computed(Value& whole) const {
    whole = rewrite_value(whole, [&](const Value& node) {
      if (node->kind != ValueKind::Load) return node;
      Element element{node->buffer, node->index};
      change(element, false);
      const bool same = element.buffer == node->buffer && element.index.node() == node->index.node() &&
                        element.index == node->index;
      return same ? node : load(element.buffer, element.index, node->type);
    });
  }
};

/// Those that are not the index of an element.
struct ExprRewriter : FieldLister {
  const std::function<Expr(const Expr&)>& change;

  void value(Expr& expr) const { expr = change(expr); }
  void predicate(Predicate& tests) const { tests.rewrite(change); }
  void computed(Value& whole) const {
    whole = rewrite_value(whole, [&](const Value& node) {
      return node->kind == ValueKind::Index ? index_value(change(node->index), node->type) : node;
    });
  }
};

struct ExprLister : FieldLister {
  const std::function<void(const Expr&)>& visit;

  void value(const Expr& expr) const { visit(expr); }
  void predicate(const Predicate& tests) const { visit(tests.condition()); }
  void computed(const Value& whole) const {
    for_each_value(whole, [&](const ValueNode& node) {
      if (node.kind == ValueKind::Index) visit(node.index);
    });
  }
};

}  // namespace

std::vector<Block*> blocks_of(Statement& statement) {
  return list_fields(statement, BlockLister<Block>()).found;
}

std::vector<const Block*> blocks_of(const Statement& statement) {
  return list_fields(statement, BlockLister<const Block>()).found;
}

void for_each_statement(const Statement& statement, const std::function<void(const Statement&)>& visit) {
  visit(statement);
  for (const Block* inner : blocks_of(statement)) for_each_statement(*inner, visit);
}

void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) for_each_statement(statement, visit);
}

void for_each_block(Block& block, const std::function<void(Block&)>& visit) {
  for (Statement& statement : block) {
    for (Block* inner : blocks_of(statement)) for_each_block(*inner, visit);
  }
  visit(block);
}

void for_each_value(const Value& value, const std::function<void(const ValueNode&)>& visit) {
  for (const Value& operand : value->operands) for_each_value(operand, visit);
  visit(*value);
}

const Value* value_of(const Statement& statement) {
  if (const auto* store = statement.as<Store>()) return &store->value;
  if (const auto* let = statement.as<Let>()) return &let->value;
  return nullptr;
}

void for_each_access(const Statement& statement, const std::function<void(const Access&)>& visit) {
  if (const Value* value = value_of(statement)) {
    for_each_value(*value, [&](const ValueNode& node) {
      if (node.kind == ValueKind::Load) visit({node.buffer, node.index, false});
    });
  }
  for (const bool of_writes : {false, true}) list_fields(statement, AccessLister{{}, visit, of_writes});
}

void for_each_access_within(const Statement& statement, const std::function<void(const Access&)>& visit) {
  for_each_statement(statement, [&](const Statement& inner) { for_each_access(inner, visit); });
}

Value rewrite_value(const Value& value, const std::function<Value(const Value&)>& change) {
  std::shared_ptr<ValueNode> copy;
  for (size_t i = 0; i < value->operands.size(); ++i) {
    Value operand = rewrite_value(value->operands[i], change);
    if (operand == value->operands[i]) continue;
    if (!copy) copy = std::make_shared<ValueNode>(*value);
    copy->operands[i] = std::move(operand);
  }
  return change(copy ? Value(copy) : value);
}

void rewrite_elements(Statement& statement, const std::function<void(Element&, bool writes)>& change) {
  list_fields(statement, ElementRewriter{{}, change});
}

void rewrite_exprs(Statement& statement, const std::function<Expr(const Expr&)>& change) {
  rewrite_elements(statement, [&](Element& element, bool) { element.index = change(element.index); });
  list_fields(statement, ExprRewriter{{}, change});
}

void rewrite_exprs(Block& block, const std::function<Expr(const Expr&)>& change) {
  for_each_block(block, [&](Block& inner) {
    for (Statement& statement : inner) rewrite_exprs(statement, change);
  });
}

void for_each_expr(const Statement& statement, const std::function<void(const Expr&)>& visit) {
  for_each_access(statement, [&](const Access& access) { visit(access.index); });
  list_fields(statement, ExprLister{{}, visit});
}

bool is_collective(const Statement& statement) {
  bool found = false;
  for_each_statement(statement, [&](const Statement& inner) {
    found = found || inner.as<Barrier>() || inner.as<Arrive>() || inner.as<Call>() || inner.as<Intrinsic>();
    if (const Value* value = value_of(inner); value != nullptr && !found) {
      for_each_value(*value, [&](const ValueNode& node) {
        found = found || (node.kind == ValueKind::Apply && joins_lanes(node.primitive));
      });
    }
  });
  return found;
}

}  // namespace fusescope::ir
