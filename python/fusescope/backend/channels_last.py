"""Keeps images channels-last between convolutions. cuDNN would otherwise transpose them for each."""

import operator
from typing import Any

import torch
from torch.fx import Node

from fusescope.backend.kinds import VIEWS, is_mutation, is_random, name_of
from fusescope.backend.libraries import added, traced
from fusescope.backend.options import Options
from fusescope.backend.symbols import Layout, example_of, is_tensor, tensors_of

aten = torch.ops.aten
# With the number of its tensors, of which the weight is the last.
CONVOLUTIONS = {aten.convolution.default: 2, aten.convolution_backward.default: 3}
LEAST_CHANNELS, LEAST_CONVOLUTIONS = 32, 2


def is_on_tensor_cores(node: Node, options: Options) -> bool:
    """Of a convolution in two dimensions, with one group."""
    if node.target not in CONVOLUTIONS:
        return False
    count = CONVOLUTIONS[node.target]
    weight, groups = example_of(node.args[count - 1]), node.args[count + 6]
    is_narrow = weight.dtype in (
        torch.float16,
        torch.bfloat16,
        torch.float32,
    )  # The last as tf32, by default.
    return bool(weight.dim() == 4 and groups == 1 and is_narrow and (weight.is_cuda or options.simulate))


def is_wide(node: Node) -> bool:
    channels = Layout.of(example_of(node.args[1])).shape[:2]
    return all(type(count) is int and count >= LEAST_CHANNELS for count in channels)


def pinned_nodes(graph: torch.fx.Graph, options: Options) -> set[Node]:
    """Those that may see the strides of their operands, or let the caller see them."""
    pinned: set[Node] = set()
    for node in reversed(graph.nodes):
        is_part = node.target is operator.getitem
        if node.target in VIEWS or (is_part and node.args[0].target in VIEWS):
            is_pinned = not pinned.isdisjoint(node.users)
        else:
            is_plain = getattr(node.target, "namespace", "") in ("aten", "prims") and not (
                node.target.is_view
                or is_mutation(node)
                or (is_random(node) and options.keeps_random_numbers)
                or node.meta.get("unbacked_bindings")  # Tracing it again would give it other sizes.
                or any(word in name_of(node) for word in ("stride", "attention", "_mm", "storage"))
            )
            is_pinned = not (is_plain or is_part)
        if is_pinned:
            pinned.add(node)
    return pinned


class Relayout:
    def __init__(self, graph: torch.fx.Graph, convolutions: set[Node], options: Options) -> None:
        self.traced: dict[Node, Any] = {}  # The old example of each node whose layout has changed.
        self.restored: dict[Node, Node] = {}
        pinned = pinned_nodes(graph, options)
        for node in list(graph.nodes):
            changed = [one for one in node.all_input_nodes if one in self.traced]
            if node in pinned:
                for operand in changed:
                    node.replace_input_with(operand, self._restored(operand))
            elif node in convolutions:
                for k in range(CONVOLUTIONS[node.target]):
                    node.update_arg(k, in_format(node, node.args[k], torch.channels_last))
                self._trace_again(node)
            elif changed and tensors_of(node):
                self._trace_again(node)

    def _restored(self, node: Node) -> Node:
        if node not in self.restored:
            order = list(self.traced[node].dim_order())
            after = node.next
            outermost_first = added(after, aten.permute.default, node, order, like=node)
            dense = added(
                after, aten.clone.default, outermost_first, like=node, memory_format=torch.contiguous_format
            )
            self.restored[node] = added(
                after, aten.permute.default, dense, [*map(order.index, range(len(order)))], like=node
            )
        return self.restored[node]

    def _trace_again(self, node: Node) -> None:
        old = example_of(node)
        if node.target in (aten.view.default, aten._unsafe_view.default) and not can_view(node):
            node.update_arg(0, in_format(node, node.args[0], torch.contiguous_format))
        before = [*map(Layout.of, tensors_of(node))]
        node.meta["val"] = traced(node, node.target, node.args, node.kwargs)
        if not is_tensor(node) or before != [Layout.of(example_of(node))]:
            self.traced[node] = old


def can_view(node: Node) -> bool:
    x = example_of(node.args[0])
    with x.fake_mode:
        return bool(x.reshape(example_of(node).shape).untyped_storage()._cdata == x.untyped_storage()._cdata)


def in_format(reader: Node, node: Node, memory_format: torch.memory_format) -> Node:
    if example_of(node).is_contiguous(memory_format=memory_format):
        return node
    return added(reader, aten.clone.default, node, memory_format=memory_format)


def make_channels_last(graph: torch.fx.Graph, options: Options) -> None:
    """The graph's results keep their layouts."""
    convolutions = {node for node in graph.nodes if is_on_tensor_cores(node, options)}
    if (
        sum(node.target is aten.convolution.default and is_wide(node) for node in convolutions)
        >= LEAST_CONVOLUTIONS
    ):
        Relayout(graph, convolutions, options)
