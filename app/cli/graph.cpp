// fusescope graph
#include "cli/source.h"
#include "cli/terminal.h"
#include "io/files.h"
#include "kernel/what_if.h"
#include "viz/domain_graph.h"
#include "viz/export.h"
#include "viz/fusion_graph.h"

namespace fusescope::cli {

int execute(const GraphCommand& command) {
  constexpr std::array<std::string_view, 2> graphs = {"fusion", "domains"};
  constexpr std::array<std::string_view, 3> mappings = {"exact", "permissive", "loop"};
  const bool domains = choose("graph", command.graph, graphs) == 1;
  const auto mapping = static_cast<MapKind>(choose("mapping", command.mapping, mappings));
  const viz::ImageFormat format = or_fail(viz::image_format_of(command.output));

  RunSession session;
  const Source source = load_source(command.source, session);
  const Lowered lowered = lower_source(source);
  tell(lowered.problems);
  viz::Graph graph = domains ? viz::domain_graph(source.schedule, {.mapping = mapping})
                             : viz::fusion_graph(source.schedule, &lowered);
  if (lowered.program.broken) graph.caption.insert(0, broken_mark(lowered.program) + ". ");
  or_fail(write_file(command.output, or_fail(viz::export_graph(graph, format))));
  return 0;
}

}  // namespace fusescope::cli
