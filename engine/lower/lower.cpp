#include "lower/lower.h"

#include "base/text.h"
#include "kernel/verify.h"
#include "lower/passes.h"

namespace fusescope {
namespace {

using namespace lowering;

struct Pass {
  enum class Makes : uint8_t { Decisions, Code, LoopNest, Finished };
  std::string_view name;
  void (*run)(Lowering&);
  Makes makes = Makes::Code;
};

constexpr std::array passes = {
    Pass{"assume_sizes", assume_sizes, Pass::Makes::Decisions},
    Pass{"index_stages", index_stages, Pass::Makes::Decisions},
    Pass{"cut_kernels", cut_kernels, Pass::Makes::Decisions},
    Pass{"place_tensors", place_tensors, Pass::Makes::Decisions},
    Pass{"rotate_rows", rotate_rows, Pass::Makes::Decisions},
    Pass{"emit_nests", emit_nests},
    Pass{"finish_outputs", finish_outputs},
    Pass{"pipeline_loops", pipeline_loops},
    // Before the barriers, since sharing bytes adds write-after-read dependences.
    Pass{"reuse_shared_memory", reuse_shared_memory},
    Pass{"insert_barriers", insert_barriers},
    // So that a vector loop has one test, which can then cover all its lanes.
    Pass{"merge_predicates", merge_predicates, Pass::Makes::LoopNest},
    Pass{"vectorize_loops", vectorize_loops},
    Pass{"make_copies_async", make_copies_async},
    // While thread loops still show, since a barrier inside needs a test on which all threads agree.
    Pass{"unswitch_loops", unswitch_loops},
    Pass{"bind_threads", bind_threads},
    Pass{"merge_thread_predicates", merge_predicates},
    Pass{"sink_allocations", sink_allocations},
    Pass{"reuse_registers", reuse_registers},
    Pass{"insert_magic_zero", insert_magic_zero},
    Pass{"choose_index_type", choose_index_type, Pass::Makes::Decisions},
    Pass{"name_indices", name_indices},
    Pass{"list_parameters", list_parameters, Pass::Makes::Finished},
    Pass{"check_limits", check_limits, Pass::Makes::Decisions},
};

}  // namespace

Result<Lowered> lower(const Schedule& schedule, const Target& target, const LowerOptions& options) {
  Lowered result;
  Lowering state{schedule, *schedule.nest, target, options, result, result.program};
  result.program.name = schedule.fusion->name;
  const auto blame = [&](Diagnostic bug) {
    bug.notes.push_back(cat("in the pass ", state.pass));
    return std::unexpected(std::move(bug));
  };
  try {
    for (const Pass& pass : passes) {
      state.pass = pass.name;
      pass.run(state);
      if (pass.makes == Pass::Makes::Decisions) continue;
      if (auto valid = verify(result.program, pass.makes == Pass::Makes::Finished); !valid)
        return blame(valid.error());
      if (pass.makes == Pass::Makes::LoopNest) result.loop_nest = result.program;
      if (options.keep_passes) result.passes.push_back({pass.name, result.program});
    }
  } catch (const InternalError& error) {
    return blame(as_bug(error));
  }
  return result;
}

}  // namespace fusescope
