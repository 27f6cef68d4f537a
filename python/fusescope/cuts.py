"""Parts of a traced backward: for some of the arriving gradients, or only as far as other results."""

from collections.abc import Collection, Sequence
from typing import Any

import torch

from fusescope.topology import edges_of, regions_of

LIBRARY = torch.library.Library("fusescope_tracing", "FRAGMENT")
LIBRARY.define("mark(Tensor gradient, int result) -> Tensor")
LIBRARY.impl(
    "mark", lambda gradient, _: gradient.new_empty_strided(gradient.shape, gradient.stride()), "Meta"
)
MARK = torch.ops.fusescope_tracing.mark.default


def mark_cuts(results: Sequence[torch.Tensor], cuts: Collection[int]) -> None:
    """Each gradient that flows into one of these results will pass through a `MARK`."""
    edges = {edge: k for edge, k in edges_of(results).items() if k in cuts}
    for node in {node for region in regions_of(results, []).values() for node in region.nodes}:
        targets = [edges.get(edge) for edge in node.next_functions]

        def mark(gradients: Any, _: Any, targets: list[int | None] = targets) -> Any:
            with torch._C.DisableTorchFunction():
                return tuple(
                    one if one is None or k is None else MARK(one, k)
                    for one, k in zip(gradients, targets, strict=True)
                )

        if any(k is not None for k in targets):
            node.register_hook(mark)


def erase_marks(graph: torch.fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=MARK):
        node.replace_all_uses_with(node.args[0])
        graph.erase_node(node)


def leave_out(
    graph: torch.fx.Graph, missing: Collection[torch.fx.Node], cuts: Sequence[int], count: int
) -> None:
    """Autograd runs nothing that only missing gradients lead to, so that is zero here.

    The last `count` inputs are gradients. What flows into the results in `cuts` stops there, as further outputs.
    """
    marks = [one for one in graph.find_nodes(op="call_function", target=MARK) if one.args[1] in cuts]
    inputs = graph.find_nodes(op="placeholder")
    arrives = {node: node not in missing for node in inputs[len(inputs) - count :]} | dict.fromkeys(
        marks, False
    )
    for node in graph.nodes:
        reads_values = not any(part in str(node.target) for part in ("_like.", ".new_", ".sym_"))
        sources = [arrives[one] for one in node.all_input_nodes if one in arrives]
        if node.op == "call_function" and reads_values and sources:
            arrives.setdefault(node, any(sources))
    absent = {node for node, is_there in arrives.items() if not is_there}
    output = graph.output_node()
    totals: dict[int, Any] = dict.fromkeys(cuts)
    for gradient, k in (mark.args for mark in marks):
        if gradient in absent:
            continue
        if totals[k] is None:
            totals[k] = gradient
            continue
        with graph.inserting_before(output):
            totals[k] = graph.call_function(torch.ops.aten.add.Tensor, (totals[k], gradient))
        totals[k].meta["val"] = gradient.meta["val"]
    output.args = ([*(None if one in absent else one for one in output.args[0]), *totals.values()],)
    for node in [one for one in graph.nodes if one in absent]:
        if isinstance(node.meta.get("val"), torch.Tensor):
            with graph.inserting_before(min(node.users, default=output)):
                zeros = graph.call_function(torch.ops.aten.full_like.default, (node, 0))
            zeros.meta["val"] = node.meta["val"]
            node.replace_all_uses_with(zeros, lambda user, zeros=zeros: user is not zeros)
