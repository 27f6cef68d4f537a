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

from fusescope.state import State, is_library

# What gives another answer each time, with no object in Python to show it.
OUTSIDE_MODULES = ("time", "posix", "_io", "uuid", "secrets")
OUTSIDE_NAMES = ("open", "input", "datetime.now", "datetime.utcnow", "date.today")


class Names(NamedTuple):
    variables: list[str]
    attributes: list[str]
    imports: list[str]


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> Names:
    names = Names([], [code.co_name], [])
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            names.imports.append(instruction.argval)
        elif instruction.opcode in dis.hasname:
            is_variable = instruction.opname.endswith(("_GLOBAL", "_NAME"))
            (names.variables if is_variable else names.attributes).append(instruction.argval)
        elif instruction.opcode in dis.hasconst and isinstance(instruction.argval, str):
            # As in `attrgetter("a.b")`.
            names.attributes.extend(filter(str.isidentifier, instruction.argval.split(".")))
    return names


class Watch:
    def __init__(self, state: State) -> None:
        self.state = state
        self.seen: set[tuple[types.CodeType, int]] = set()
        self.thread = threading.get_ident()
        self.is_paused = False
        self.importing: types.FrameType | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        spies = {
            name: self._spy(getattr(builtins, name)) for name in ("getattr", "hasattr", "setattr", "delattr")
        }
        earlier = sys.getprofile()
        with mock.patch.multiple(builtins, **spies):
            sys.setprofile(self._on_event)
            try:
                yield
            finally:
                sys.setprofile(earlier if callable(earlier) else None)

    def _spy(self, builtin: Any) -> Any:
        """A name may be computed, as in `getattr(self, f"layer_{k}")`."""

        def spy(holder: Any, name: str, *rest: Any) -> Any:
            if not self.is_paused and id(holder) in self.state.by_id and threading.get_ident() == self.thread:
                self.is_paused = True
                try:
                    self.state.add_names([name])
                finally:
                    self.is_paused = False
            return builtin(holder, name, *rest)

        return spy

    def _on_event(self, frame: types.FrameType, event: str, _: Any) -> None:
        if self.is_paused:
            return
        if self.importing:
            if event == "return" and frame is self.importing:
                self.importing = None
        elif event == "call" and (frame.f_code, id(frame.f_globals)) not in self.seen:
            self.is_paused = True
            try:
                self._on_call(frame)
            finally:
                self.is_paused = False

    def _on_call(self, frame: types.FrameType) -> None:
        code, scope = frame.f_code, frame.f_globals
        module = str(scope.get("__name__"))
        if code.co_name == "_find_and_load":
            self.importing = frame
            return
        if is_library(module) and not module.startswith(("torch.nn.modules.", "torch.nn.utils.")):
            # A library's own variables are not followed, but its methods may read an object of the user's.
            if code.co_argcount and id(frame.f_locals.get(code.co_varnames[0])) in self.state.by_id:
                self.seen.add((code, id(scope)))
                self.state.add_names(names_in(code).attributes)
            return
        self.seen.add((code, id(scope)))
        names = names_in(code)
        self.state.add_names(names.attributes)
        self.state.add_variables(scope, scope if "globals" in names.variables else names.variables)
        for name in names.imports:
            for imported in {name, name.partition(".")[0]} & sys.modules.keys():
                self.state.hold(sys.modules[imported], imported)
        if not is_library(module) and (
            "__dict__" in names.attributes or {"vars", "copy", "deepcopy"} & {*names.variables}
        ):
            self.state.add_all_names()

    def outside_source(self) -> str | None:
        """The name of a clock, a file or the like that the code reads."""
        for part in self.state.parts:
            if part.variables and (
                names := part.variables.intersection(OUTSIDE_NAMES).difference(part.before)
            ):
                return min(names)
            if isinstance(
                part.value, types.BuiltinFunctionType | types.FunctionType | types.ClassMethodDescriptorType
            ):
                module = getattr(part.value, "__module__", None)
                if module in OUTSIDE_MODULES or part.value.__qualname__ in OUTSIDE_NAMES:
                    return ".".join(part.path)
        return None
