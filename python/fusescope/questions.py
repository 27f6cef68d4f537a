"""What a function asks of PyTorch, such as a flag or the world's size. Each call asks it again."""

import contextlib
import dis
import inspect
import re
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from fusescope.holders import PLAIN

ASKS = re.compile(
    r"(^|_)(get|is|are|has|can|current|initial|count|enabled|available|version|allocated|reserved)(_|$)"
)
# These tell a trace from a call, and a CUDA graph from its warm-up, which must share a trace.
ABOUT_TRACING = re.compile("compiling|exporting|tracing|scripting|capturing")


class Question(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()

    def answer(self) -> Any:
        """Of an object that may be new each time, only the type."""
        try:
            value = self.function(*self.arguments, **dict(self.keywords))
        except Exception as error:  # noqa: BLE001 - The function may have caught it too.
            return type(error)
        return repr(value) if isinstance(value, (*PLAIN, tuple, list)) else type(value)

    def __str__(self) -> str:
        name = self.function.__name__
        return f"the answer of `{self.arguments[-1] if name == '__getattr__' else name}`"


def is_question(name: str) -> bool:
    return bool(ASKS.search(name)) and not ABOUT_TRACING.search(name)


def is_lasting(value: Any) -> bool:
    return isinstance(value, (*PLAIN, type, types.ModuleType)) or type(value).__module__.startswith(
        ("torch.backends", "torch.distributed.distributed_c10d", "torch._C._distributed_c10d")
    )


def question_in(frame: types.FrameType, caller: types.FrameType) -> Question | None:
    """For the frame of one of PyTorch's functions, as it starts."""
    code = frame.f_code
    is_property = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "LOAD_ATTR"
    if not (is_property or is_question(code.co_name)):
        return None
    names, rest, named, values = inspect.getargvalues(frame)
    arguments = (*(values[one] for one in names[: code.co_argcount]), *(values[rest] if rest else ()))
    keywords = {one: values[one] for one in names[code.co_argcount :]} | (values[named] if named else {})
    if not all(map(is_lasting, [*arguments, *keywords.values()])):
        return None
    cells = tuple(types.CellType(values.get(one)) for one in code.co_freevars)
    function = types.FunctionType(code, frame.f_globals, closure=cells)
    return Question(function, arguments, tuple(keywords.items()))


def setting_of(setter: Any) -> tuple[Callable[[], Any], Any] | None:
    """How to read what one of PyTorch's built-in functions sets, and its value now."""
    if name := re.fullmatch(r"_?set_(\w+)", setter.__name__):
        getter = getattr(torch._C, f"_get_{name[1]}", None) or getattr(torch._C, f"get_{name[1]}", None)
        with contextlib.suppress(TypeError, RuntimeError):
            if getter and isinstance(value := getter(), PLAIN):
                return getter, value
    return None
