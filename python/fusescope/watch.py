"""Tells a `State` the names that running code uses, before that code starts."""

import builtins
import contextlib
import dis
import functools
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

from fusescope.source_lines import users_line
from fusescope.state import State, is_library

# What gives another answer each time, with no object in Python to show it.
OUTSIDE = ("open", "input", "urandom", "datetime.now", "datetime.utcnow", "date.today")
# These use clocks and files only to report.
REPORTERS = ("logging", "linecache", "tokenize", "threading", "torch", "fusescope")
# Libraries whose global variables are the user's to set, as hooks and the environment are.
STATEFUL = ("torch.nn.modules.", "torch.nn.utils.", "os.")


class Names(NamedTuple):
    chains: list[list[str]]  # Each global variable, with the attributes that are taken from it at once.
    attributes: list[str]
    assigned: list[str]
    imports: list[str]
    opened: list[str]  # The local variables whose `__dict__` is taken, with "" for anything else.


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> Names:
    names = Names([], [code.co_name], [], [], [])
    chain: list[str] = []
    last = ""
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if kind == "EXTENDED_ARG":
            continue
        if kind in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(name)
            if name == "__dict__":
                names.opened.append(last)
        else:
            chain = []
        if kind == "IMPORT_NAME":
            names.imports.append(name)
        elif instruction.opcode in dis.hasname and kind.endswith(("_GLOBAL", "_NAME")):
            names.chains.append(chain := [name])
        elif instruction.opcode in dis.hasname:
            (names.assigned if kind == "STORE_ATTR" else names.attributes).append(name)
        elif instruction.opcode in dis.hasconst and isinstance(name, str):
            # As in `attrgetter("a.b")`.
            names.attributes.extend(filter(str.isidentifier, name.split(".")))
        last = name if kind.startswith("LOAD_FAST") and isinstance(name, str) else ""
    return names


class Watch:
    def __init__(self, state: State) -> None:
        self.state = state
        self.seen: set[tuple[types.CodeType, int]] = set()
        self.thread = threading.get_ident()
        self.is_paused = False
        self.importing: types.FrameType | None = None
        self.outside_call = ""  # The place and the name of one, such as of a clock.

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        spied = ("getattr", "hasattr", "setattr", "delattr")
        earlier = sys.getprofile()
        with mock.patch.multiple(builtins, **{name: self._spy(getattr(builtins, name)) for name in spied}):
            sys.setprofile(self._on_event)
            try:
                yield
            finally:
                sys.setprofile(earlier if callable(earlier) else None)

    @contextlib.contextmanager
    def paused(self, is_paused: bool = True) -> Iterator[None]:
        was_paused, self.is_paused = self.is_paused, is_paused
        try:
            yield
        finally:
            self.is_paused = was_paused

    def _spy(self, builtin: Any) -> Any:
        """A name may be computed, as in `getattr(self, f"layer_{k}")`."""

        def spy(holder: Any, name: str, *rest: Any) -> Any:
            if not self.is_paused and threading.get_ident() == self.thread and id(holder) in self.state.by_id:
                with self.paused():
                    self.state.add_names([name])
            return builtin(holder, name, *rest)

        return spy

    def _on_event(self, frame: types.FrameType, event: str, callee: Any) -> None:
        if self.is_paused:
            return
        if self.importing:
            if event == "return" and frame is self.importing:
                self.importing = None
        elif event == "call" and (frame.f_code, id(frame.f_globals)) not in self.seen:
            with self.paused():
                self._on_call(frame, str(frame.f_globals.get("__name__")))
        elif event == "c_call" and (callee.__module__ == "time" or callee.__qualname__ in OUTSIDE):
            self._on_outside_call(str(frame.f_globals.get("__name__")), callee.__qualname__)

    def _on_outside_call(self, module: str, callee: str) -> None:
        if module.partition(".")[0] not in REPORTERS and not self.outside_call:
            file, line, _ = users_line()
            self.outside_call = f"{file}:{line}: the function calls `{callee}`"

    def _on_call(self, frame: types.FrameType, module: str) -> None:
        code, state = frame.f_code, self.state
        if code.co_name == "_find_and_load":
            self.importing = frame
        elif not is_library(module) or f"{module}.".startswith(STATEFUL):
            self._on_users_call(frame, is_library(module))
        # A library's own variables are not followed, but it may read an object of the user's.
        elif code.co_argcount and id(first := frame.f_locals.get(code.co_varnames[0])) in state.by_id:
            if module == "copy":
                state.open(state.by_id[id(first)])
            else:
                self.seen.add((code, id(frame.f_globals)))
                state.add_names(names_in(code).attributes + names_in(code).assigned)

    def _on_users_call(self, frame: types.FrameType, is_librarys: bool) -> None:
        state, scope, names = self.state, frame.f_globals, names_in(frame.f_code)
        state.add_names(names.attributes)
        state.add_assigned(names.assigned)
        variables = {chain[0] for chain in names.chains}
        for chain in [[name] for name in scope] if "globals" in variables else names.chains:
            state.add_variable(scope, chain)
        for name in names.imports:
            for imported in {name, name.partition(".")[0]} & sys.modules.keys():
                for attribute in names.attributes:
                    state.add_variable(vars(sys.modules[imported]), [attribute])
        # PyTorch's modules look into their `__dict__` only by name.
        opened = [] if is_librarys else names.opened
        if "vars" in variables or not all(name in frame.f_locals for name in opened):
            state.open_all()
        elif opened:
            for key in {id(frame.f_locals[name]) for name in opened} & state.by_id.keys():
                state.open(state.by_id[key])
            return  # The next call may be for another object.
        self.seen.add((frame.f_code, id(scope)))
