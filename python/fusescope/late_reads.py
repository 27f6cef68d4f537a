"""What hooks and custom backwards read. Eager reads it during the backward, and a trace has the forward's."""

import contextlib
import dis
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.autograd.function import FunctionCtx

from fusescope.errors import CaptureError
from fusescope.holders import Absent, are_same, attributes_of
from fusescope.state import Part, State, is_library


def entry(name: str, holder_of: Callable[[Any], Any]) -> Callable[[Any], Sequence[Any]]:
    return lambda holder: [holder_of(holder).get(name, Absent)]


class LateReads:
    def __init__(self) -> None:
        # The place among a call's parts, how to read it, and what to say if it has changed.
        self.reads: list[tuple[int, Callable[[Any], Sequence[Any]], str]] = []
        self.tensors: set[int] = set()  # Their places among the parts.

    @contextlib.contextmanager
    def watching(self, state: State) -> Iterator[None]:
        """Around a backward."""
        names: dict[str, str] = {}  # Each with the line that has it.
        held: dict[Part, str] = {}

        def on_event(frame: types.FrameType, event: str, _: Any) -> None:
            if event == "call" and not is_library(frame.f_globals.get("__name__")):
                self._on_call(frame, state, names, held)

        earlier = sys.getprofile()
        sys.setprofile(on_event)
        try:
            yield
        finally:
            sys.setprofile(earlier if callable(earlier) else None)
        self._follow(state, names, held)

    def _on_call(
        self, frame: types.FrameType, state: State, names: dict[str, str], held: dict[Part, str]
    ) -> None:
        code, variables = frame.f_code, frame.f_locals
        line, last = f"{code.co_filename}:{code.co_firstlineno}", None
        for instruction in dis.get_instructions(code):
            name, kind = instruction.argval, instruction.opname
            # What a context holds was put there by the forward.
            is_named = instruction.opcode in dis.hasname and not isinstance(last, FunctionCtx)
            if isinstance(name, str) and (is_named or instruction.opcode in dis.hasconst):
                names[name] = line
            is_local = kind.startswith("LOAD_FAST") or kind == "LOAD_DEREF"
            last = variables.get(name[-1] if isinstance(name, tuple) else name) if is_local else None
        values = list(variables.values())
        values += [
            one for context in values if isinstance(context, FunctionCtx) for one in vars(context).values()
        ]
        held |= {state.by_id[id(one)]: line for one in values if id(one) in state.by_id}
        for part in state.parts:
            if isinstance(part.value, types.CellType) and part.path and part.path[-1] in code.co_freevars:
                held[part] = line

    def _follow(self, state: State, names: dict[str, str], held: dict[Part, str]) -> None:
        for part in state.parts:
            is_dict = isinstance(part.value, dict)
            for name in names.keys() & (part.value if is_dict else part.before):
                read = entry(name, (lambda holder: holder) if is_dict else attributes_of)
                self._add(part, read, names[name], name)
                if found := state.by_id.get(id(read(part.value)[0])):
                    held.setdefault(found, names[name])
            if names.keys() & set(getattr(type(part.value), "__slots__", ())):
                held.setdefault(part, next(iter(names.values())))
        waiting = list(held)
        for part in waiting:
            if isinstance(part.value, torch.Tensor):
                self.tensors.add(part.place)
                self._add(part, lambda one: [one.is_inference() or one._version], held[part])
            elif not isinstance(part.value, types.FunctionType):  # Its cells count only if it has run.
                for contents, (_, items) in part.contents.items():
                    if contents.write:
                        self._add(part, contents.read, held[part])
                    for item in items:
                        if isinstance(item, Part) and item not in held:
                            held[item] = held[part]
                            waiting.append(item)

    def _add(self, part: Part, read: Callable[[Any], Sequence[Any]], line: str, *name: str) -> None:
        cause = f"{line}: this reads `{'.'.join((*part.path, *name))}` in the backward"
        self.reads.append((part.place, read, cause))

    def check_from_now(self, parts: Sequence[Any]) -> Callable[[], None]:
        """What raises if any of it has changed."""
        found = [(parts[place], read, read(parts[place]), cause) for place, read, cause in self.reads]

        def check() -> None:
            for holder, read, before, cause in found:
                if not are_same(read(holder), before):
                    raise CaptureError(
                        f"{cause}, and that has changed since the call; change it before the call"
                    )

        return check
