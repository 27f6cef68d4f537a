// Works out what a script's statements mean, without running any: nothing outside it is read or changed.
#pragma once
#include <deque>

#include "formats/nvfuser/definition.h"

namespace fusescope::nvfuser {

struct Scope {
  Scope* outer = nullptr;
  std::map<std::string, Value, std::less<>> names;
};

/// A FusionDefinition, or an object of a class that is derived from it.
struct Instance {
  int number = 0;  ///< Among those that the script makes.
  Scope attributes;
  bool is_defined = false;
};

/// Where a script defines a fusion: a function, a class or a `with` block, after the statements around it.
using DefinitionSite = std::vector<const Statement*>;
std::vector<DefinitionSite> definition_sites(std::span<const Statement> script);

/// What a first reading finds out for the second.
struct Usage {
  int instance = -1;  ///< The first that the chosen definition fills in.
  /// What it is executed with, vectors taken apart; or one Unknown in place of the whole list.
  std::optional<std::vector<Value>> inputs;
};

/// Reads a script twice, since a definition's inputs may follow it. In the first reading every
/// FusionDefinition is inert. In the second, the calls on the chosen one go to a Definition.
class Evaluator {
 public:
  /// `given` stands for names that the script leaves open.
  Evaluator(std::span<const Statement> script, std::span<const Statement> given, const DefinitionSite& site);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  ~Evaluator();

  Usage find_usage();
  /// Throws a Diagnostic for what the definition needs and cannot have.
  void define(const Usage& usage, Definition& definition);

 private:
  enum class Flow : uint8_t { Next, Break, Continue, Return };

  /// Counts a level of recursion, and stops one that would overflow the stack.
  struct Nesting {
    explicit Nesting(Evaluator& evaluator);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth; }

    int& depth;
  };

  // statements.cpp
  void read_script();
  Flow execute(std::span<const Statement> statements, Scope& scope);
  Flow execute(const Statement& statement, Scope& scope);
  Flow execute_if(const Statement& statement, Scope& scope);
  Flow execute_for(const Statement& statement, Scope& scope);
  Flow execute_with(const Statement& statement, Scope& scope);
  void execute_assignment(const Statement& statement, Scope& scope);
  /// For a statement that cannot be followed: what it might have assigned is unknown from then on.
  void give_up(const Statement& statement, Scope& scope, const ScriptError& why);
  void forget(const Statement& statement, Scope& scope, const Value& unknown);
  void assign(const Node& target, const Value& value, Scope& scope);
  void note_site(const Statement& statement);
  void note_named_inputs(const Value& inputs, const Scope& scope);
  template <class Body>
  void while_open(Instance* instance, Body body);
  Instance* new_instance();
  void define_instance(Instance* instance);
  void note_inputs(const Instance* instance, const Value& inputs);
  Value call_unknown(const Call& call);
  Value call_closure(const Closure& closure, const Call& call);
  /// For a parameter that no argument gives.
  Value parameter_value(const Closure& closure, const Node& parameter);
  void call_callers(const Statement& function, const std::function<bool()>& is_found);
  [[nodiscard]] bool is_live(const Instance* instance) const;
  void spend(size_t steps);

  // expressions.cpp
  /// An Unknown if it fails.
  Value evaluate(const Node& node, Scope& scope);
  Value evaluate_or_throw(const Node& node, Scope& scope);
  List new_list();
  Value look_up(const std::string& name, const Scope& scope);
  std::vector<Value> evaluate_items(std::span<const Node> nodes, Scope& scope);
  Value attribute_of(const Value& owner, const std::string& name);
  Value subscript(const Node& node, Scope& scope);
  Value operate(const Node& node, Scope& scope);
  void comprehend(const Node& node, size_t clause, Scope& scope, std::vector<Value>& results);
  Value evaluate_call(const Node& node, Scope& scope);
  Value call_value(const Value& callee, Call call);
  Value call_function(const Call& call);
  Value call_method(const Value& self, const Call& call);

  std::span<const Statement> script_;
  std::span<const Statement> given_;
  const DefinitionSite& site_;
  Usage usage_;
  Definition* definition_ = nullptr;

  std::deque<Scope> scopes_;
  std::deque<Instance> instances_;
  std::deque<Call> partial_calls_;
  /// Every list that was made or changed. They are emptied at the end, since they may contain each other.
  std::vector<List> lists_;
  Scope given_names_;
  std::map<const Statement*, Closure> closures_;
  Instance* open_ = nullptr;
  Value returned_;
  /// The variable `inputs`, which counts if nothing executes the definition.
  std::optional<Value> named_inputs_;
  bool inputs_come_first_ = false;
  bool inputs_have_followed_ = false;
  bool is_done_ = false;  ///< The chosen definition has been executed.
  int line_ = 0;
  int depth_ = 0;
  size_t spent_ = 0;
};

}  // namespace fusescope::nvfuser
