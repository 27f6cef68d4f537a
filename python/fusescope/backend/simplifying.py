"""Tidies a graph before it is partitioned."""

import torch
from torch._functorch.compile_utils import fx_graph_cse

from fusescope.backend.partition import COPY
from fusescope.backend.symbols import Layout, example_of, is_tensor

RESHAPES = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)


def skip_reshapes_that_cancel(graph: torch.fx.Graph) -> None:
    """Such as those between two linear layers, which would part the ops before them from those after."""
    for node in graph.nodes:
        source = node
        while source.target in RESHAPES:
            source = source.args[0]
            if is_tensor(source) and Layout.of(example_of(source)) == Layout.of(example_of(node)):
                node.replace_all_uses_with(source, lambda user: user.op != "output")


def simplified(graph: torch.fx.Graph) -> torch.fx.Graph:
    skip_reshapes_that_cancel(graph)
    graph = fx_graph_cse(graph)
    for copy in graph.find_nodes(op="call_function", target=COPY):
        copy.replace_all_uses_with(copy.args[0])
    return graph
