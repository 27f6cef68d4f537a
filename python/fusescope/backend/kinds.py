"""Who runs each op of a graph."""

import enum
import operator
from collections.abc import Iterator

import torch
from torch.fx import Node

from fusescope.backend.options import Options
from fusescope.backend.subgraph import Subgraph
from fusescope.backend.symbols import Layout, Symbols, example_of, is_tensor, number_of, tensors_of
from fusescope.extents import is_symbolic

aten = torch.ops.aten
# Those that keep their operand's first element and all the others, in another shape or order.
REARRANGING = {aten.view.default, aten._unsafe_view.default, aten.permute.default, aten.alias.default}
VIEWS = REARRANGING | {
    *(aten.unsqueeze.default, aten.squeeze.dim, aten.squeeze.dims, aten.squeeze.default),
    *(aten.expand.default, aten.slice.Tensor, aten.select.int, aten.split_with_sizes.default),
    aten.detach.default,
}
CASTS = {aten._to_copy.default, torch.ops.prims.convert_element_type.default}
MATMULS = {"mm", "addmm", "bmm", "baddbmm", "matmul", "linear", "_int_mm", "_scaled_mm"}
# By how their names start. PyTorch's kernels are faster for the first, and the others depend on where their operand
# lies in its memory, or compute nothing.
PYTORCHS = (
    *("convolution", "_scaled_dot_product", "max_pool2d_with_indices_backward"),
    *("as_strided", "empty", "new_empty", "_assert"),
)


class Kind(enum.Enum):
    SIZE = enum.auto()  # A number that follows from the symbols.
    VIEW = enum.auto()  # Made of its base wherever it is needed.
    FREE = enum.auto()  # A constant or a widening cast, which each fusion that reads it computes again.
    FUSED = enum.auto()
    TORCH = enum.auto()  # Also the graph's arguments and its result.


def name_of(node: Node) -> str:
    return str(getattr(getattr(node.target, "overloadpacket", None), "__name__", ""))


def is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def is_elementwise(node: Node) -> bool:
    return node.target in CASTS or torch.Tag.pointwise in getattr(node.target, "tags", ())


def is_library_call(node: Node) -> bool:
    """A matmul or a convolution, whose result has new memory."""
    return name_of(node) in MATMULS or name_of(node) == "convolution"


def is_mutation(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target._schema.is_mutable)


def device_of(node: Node) -> torch.device:
    return tensors_of(node)[0].device


class Kinds:
    def __init__(self, graph: torch.fx.Graph, options: Options) -> None:
        self.options, self.symbols = options, Symbols(graph)
        self.of: dict[Node, Kind] = {}
        self.translatable: dict[object, bool] = {}
        for node in graph.nodes:
            self.of[node] = self._kind(node)
        self.mutated = {
            self.base(one) for node in graph.nodes if is_mutation(node) for one in node.all_input_nodes[:1]
        }
        for node in reversed(graph.nodes):
            if self.of[node] is Kind.FUSED and self._is_free(node):
                self.of[node] = Kind.FREE

    def base(self, node: Node) -> Node:
        while self.of[node] is Kind.VIEW:
            node = node.args[0]
        return node

    def sources(self, node: Node) -> list[Node]:
        """What must be stored, or be in the same fusion, for it to be computed."""
        found: list[Node] = []
        for operand in node.all_input_nodes:
            if self.of[operand] in (Kind.VIEW, Kind.FREE):
                found += self.sources(operand)
            elif self.of[operand] is not Kind.SIZE:
                found.append(operand)
        return found

    def readers(self, node: Node) -> Iterator[Node]:
        """Those of which it is a source."""
        for user in node.users:
            if self.of[user] in (Kind.VIEW, Kind.FREE):
                yield from self.readers(user)
            elif self.of[user] is not Kind.SIZE:
                yield user

    def _kind(self, node: Node) -> Kind:
        if node.op != "call_function":
            return Kind.SIZE if node.op == "placeholder" and self.symbols.is_size(node) else Kind.TORCH
        if is_symbolic(example_of(node)):
            return Kind.SIZE if self.symbols.is_size(node) else Kind.TORCH
        if node.target is operator.getitem:
            return self.of[node.args[0]]
        if not isinstance(node.target, torch._ops.OpOverload) or not self._has_plain_tensors(node):
            return Kind.TORCH
        if node.target in VIEWS:
            offsets = [number_of(one.storage_offset()) for one in tensors_of(node)]
            start = number_of(example_of(node.args[0]).storage_offset())
            is_known = self.symbols.covers(offset - start for offset in offsets)
            return Kind.VIEW if is_known and self._translates(node) else Kind.TORCH
        return Kind.FUSED if self._is_ours(node) and self._translates(node) else Kind.TORCH

    def _has_plain_tensors(self, node: Node) -> bool:
        operands = [one for one in node.all_input_nodes if self.of[one] is not Kind.SIZE]
        tensors = tensors_of(node)
        return (
            bool(tensors)
            and all(map(is_tensor, operands))
            and all(map(self.symbols.is_plain, tensors + [*map(example_of, operands)]))
        )

    def _is_ours(self, node: Node) -> bool:
        device, name = device_of(node), name_of(node)
        if device.type != "cuda" and not (self.options.simulate and device.type == "cpu"):
            return False
        if node.target.is_view or is_mutation(node) or name.startswith(PYTORCHS):
            return False
        if is_random(node) and self.options.keeps_random_numbers:
            return False
        # With one term to each sum, a matmul is elementwise.
        is_outer = name in ("mm", "bmm") and Layout.of(example_of(node.args[0])).shape[-1] == 1
        if name in MATMULS and not is_outer:
            return False
        return all(self._can_write(one, device) for one in tensors_of(node)) and all(
            self._can_read(one, device) for one in node.all_input_nodes if is_tensor(one)
        )

    def _can_write(self, tensor: torch.Tensor, device: torch.device) -> bool:
        layout = Layout.of(tensor)
        is_whole = number_of(tensor.storage_offset()) == 0 and 0 not in layout.shape
        return layout.device == device and is_whole and self.symbols.is_dense(layout)

    def _can_read(self, node: Node, device: torch.device) -> bool:
        """A fusion takes a tensor that is dense in the example to be so at all sizes."""
        layout = Layout.of(example_of(self.base(node)))
        if layout.device != device:
            return layout.device.type == "cpu" and not layout.shape and not example_of(node).dim()
        return self.symbols.is_dense(layout) or not self.symbols.is_dense(layout, at_all_sizes=False)

    def _translates(self, node: Node) -> bool:
        operands = [one for one in node.all_input_nodes if is_tensor(one)]
        alone = Subgraph(self.symbols, operands, [node], [])
        if alone.key not in self.translatable:
            self.translatable[alone.key] = alone.translates()
        return self.translatable[alone.key]

    def _is_free(self, node: Node) -> bool:
        if not is_tensor(node) or node.target is operator.getitem or is_random(node):
            return False
        operands = [one for one in node.all_input_nodes if is_tensor(one)]
        is_widening = (
            node.target in CASTS
            and example_of(node).element_size() > example_of(operands[0]).element_size()
            and self.base(operands[0]) not in self.mutated
        )
        return (is_widening or not operands) and all(self.of[one] is Kind.FUSED for one in self.readers(node))
