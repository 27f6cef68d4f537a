"""Groups the ops that we compile, and orders the groups among PyTorch's ops.

A group stays open until PyTorch needs one of its results. An op joins every open group that it reads from, so an open
group reads only itself and what has run, and there can be no cycle. The order stays near the graph's own, and with it
the peak of memory.
"""

import operator
from dataclasses import dataclass, field

import torch
from torch.fx import Node

from fusescope.backend.kinds import Kind, Kinds, is_mutation
from fusescope.backend.symbols import Layout, example_of, is_tensor

# An open group keeps its inputs alive, so it waits for no more than so many of PyTorch's ops.
LONGEST_WAIT = 8
# The ops that a closing group looks at, behind its own.
LONGEST_LOOK = 200
COPY = torch.ops.aten.copy_.default


@dataclass(eq=False)
class Group:
    nodes: list[Node] = field(default_factory=list)
    streamed: set[Node] = field(default_factory=set)  # The stored tensors that some op reads all of.
    waited: int = 0
    overwrites: dict[Node, Node] = field(default_factory=dict)  # The graph's argument that a result replaces.


def may_alias(node: Node) -> bool:
    return (
        not isinstance(node.target, torch._ops.OpOverload)
        or node.target.namespace != "aten"
        or node.target.is_view
    )


class Partitioner:
    def __init__(self, graph: torch.fx.Graph, kinds: Kinds) -> None:
        self.kinds, self.bytes_of = kinds, kinds.symbols.bytes_of
        self.order = {node: k for k, node in enumerate(graph.nodes)}
        self.mutations = [k for node, k in self.order.items() if is_mutation(node)]
        self.steps: list[Node | Group] = []
        self.done: set[Node] = set()
        self.open: dict[Group, None] = {}
        self.group_of: dict[Node, Group] = {}  # For the nodes of open groups.
        self.absorbed: set[Node] = set()  # Copies to an argument that a group has overwritten.
        self.position = 0
        for node, self.position in self.order.items():  # noqa: B020
            if node in self.done or node in self.group_of:
                continue
            if kinds.of[node] is Kind.FUSED:
                self._join(node)
            elif kinds.of[node] is Kind.TORCH:
                self._leave_to_pytorch(node)

    def _join(self, node: Node, wanted: Group | None = None) -> Group:
        sources = self.kinds.sources(node)
        count = max(self.kinds.symbols.count_of(one) for one in [node, *sources])
        streamed = {
            one for one in sources if one in self.done and self.kinds.symbols.count_of(one) == count > 1
        }
        groups = [wanted, *map(self.group_of.get, sources)]
        groups += [group for group in self.open if not streamed.isdisjoint(group.streamed)]
        group, *others = [*dict.fromkeys(filter(None, groups))] or [Group()]
        # The parts of a result with several stay with it.
        added = [node, *(user for user in node.users if user.target is operator.getitem)]
        for other in others:
            added += other.nodes
            streamed |= other.streamed
            group.waited = max(group.waited, other.waited)
            del self.open[other]
        group.nodes += added
        group.streamed |= streamed
        self.group_of |= dict.fromkeys(added, group)
        self.open[group] = None
        return group

    def _close_before(self, node: Node) -> None:
        needs_all = node.op == "output" or is_mutation(node)
        needed = [*map(self.group_of.get, self.kinds.sources(node))]
        for group in list(self.open):
            group.waited += 1
            is_due = needs_all or group in needed or group.waited > LONGEST_WAIT
            if group in self.open and (is_due or not self._can_grow(group)):
                self._close(group)

    def _leave_to_pytorch(self, node: Node) -> None:
        if node.op in ("call_function", "output") and node.target is not operator.getitem:
            self._close_before(node)
        self.done.add(node)
        if node not in self.absorbed:
            self.steps.append(node)

    def _is_fused(self, node: Node) -> bool:
        return self.kinds.of[node] is Kind.FUSED

    def _later_readers(self, node: Node) -> list[Node]:
        return [
            one
            for one in self.kinds.readers(node)
            if self._is_fused(one) and one not in self.group_of and one not in self.done
        ]

    def _can_grow(self, group: Group) -> bool:
        return any(map(self._later_readers, [*group.nodes, *group.streamed]))

    def _close(self, group: Group) -> None:
        self._take_later_ops(group)
        del self.open[group]
        for node in group.nodes:
            del self.group_of[node]
        self.done.update(group.nodes)
        group.nodes.sort(key=self.order.__getitem__)
        for node in filter(is_tensor, group.nodes):
            for copy in node.users:
                if node not in group.overwrites and self._can_overwrite(copy, node):
                    group.overwrites[node] = copy.args[0]
                    self.absorbed.add(copy)
        self.steps.append(group)

    def _take_later_ops(self, group: Group) -> None:
        """Such as the sum that gives a bias its gradient: they could run now, and save reading the tensors again."""
        end = next((k for k in self.mutations if k >= self.position), len(self.order))
        room = 2 * max(map(self.bytes_of, group.nodes))
        pending = [
            one for node in [*group.nodes, *sorted(group.streamed)] for one in self._later_readers(node)
        ]
        seen: set[Node] = set()
        while pending and len(seen) < LONGEST_LOOK:
            node = min(pending, key=self.order.__getitem__)
            pending = [one for one in pending if one is not node]
            if node in seen:
                continue
            seen.add(node)
            if (missing := self._missing_for(node, end)) is None:
                continue
            pending += self._later_readers(node)
            if missing and self._is_stored_anyway(node) and self.bytes_of(node) <= room:
                room -= self.bytes_of(node)
                for one in missing:
                    if one not in self.group_of:
                        self._join(one, group)

    def _missing_for(self, node: Node, end: int) -> list[Node] | None:
        """It and the ops before it that are in no group yet, in order. None if they cannot all run now."""
        missing: set[Node] = set()
        pending = [node]
        while pending:
            if (one := pending.pop()) in self.done or one in self.group_of or one in missing:
                continue
            if not self._is_fused(one) or self.order[one] >= end or len(missing) > LONGEST_LOOK:
                return None
            missing.add(one)
            pending += self.kinds.sources(one)
        return sorted(missing, key=self.order.__getitem__)

    def _is_stored_anyway(self, node: Node) -> bool:
        return not all(map(self._is_fused, self.kinds.readers(node)))

    def _can_overwrite(self, copy: Node, result: Node) -> bool:
        """Whether the group that has just closed can write `result` where `copy` would put it."""
        if (
            copy.target is not COPY
            or copy.args[1] is not result
            or (argument := copy.args[0]).op != "placeholder"
        ):
            return False
        old_readers = [one for one in self.kinds.readers(argument) if one is not copy and one.op != "output"]
        pytorchs = [
            one for one in [*old_readers, *self.kinds.readers(result)] if self.kinds.of[one] is Kind.TORCH
        ]
        return (
            Layout.of(example_of(argument)) == Layout.of(example_of(result))
            and self.done.issuperset(old_readers)
            and not any(map(may_alias, pytorchs))  # The graph's result is one of these.
        )


def partition(graph: torch.fx.Graph, kinds: Kinds) -> list[Node | Group]:
    """What to run, in order. It leaves out sizes, views and free ops, which are made where they are needed."""
    return Partitioner(graph, kinds).steps
