"""A call of the user's function, and the modes of PyTorch in which it is made."""

import contextlib
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: Sequence[Any]
    keywords: dict[str, Any]

    def _signature(self) -> inspect.Signature:
        is_module = isinstance(self.function, torch.nn.Module)
        try:
            return inspect.signature(self.function.forward if is_module else self.function)  # type: ignore[attr-defined]
        except ValueError:  # PyTorch's built-in functions have none.
            return inspect.signature(lambda *x, **keywords: None)

    def _bound(self) -> dict[str, Any]:
        try:
            bound = self._signature().bind(*self.arguments, **self.keywords)
        except (
            TypeError
        ):  # A decorator may take more than it shows. If not, the call itself says what is wrong.
            return {"x": self.arguments} | self.keywords
        bound.apply_defaults()
        return dict(bound.arguments)

    def labels(self) -> list[str]:
        """For the function, each positional argument, and each keyword."""
        positional = [
            name
            for name, one in self._signature().parameters.items()
            if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        ]
        positional += [f"x.{k}" for k in range(len(self.arguments))]
        return ["", *positional[: len(self.arguments)], *self.keywords]

    def field_names(self) -> list[str]:
        """The attributes through which pytrees, such as registered dataclasses, reach their leaves."""
        paths = [path for path, _ in pytree.tree_flatten_with_path(self._bound())[0]]
        return [key.name for path in paths for key in path if isinstance(key, pytree.GetAttrKey)]

    def named_tensors(self) -> dict[str, torch.Tensor]:
        """Those among the arguments, and then a module's parameters and buffers."""
        tensors: dict[str, torch.Tensor] = {}
        named = [
            ("_".join(str(getattr(key, "key", key)).strip("[].") for key in path), leaf)
            for path, leaf in pytree.tree_flatten_with_path(self._bound())[0]
        ]
        if isinstance(self.function, torch.nn.Module):
            named += [*self.function.named_parameters(), *self.function.named_buffers()]
        for name, leaf in named:
            if isinstance(leaf, torch.Tensor):
                tensors[unused_name(name, tensors)] = leaf
        return tensors

    def mapped(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Call":
        """With other tensors among the arguments, and in plain lists, tuples and dicts there."""
        arguments, keywords = pytree.tree_map_only(
            torch.Tensor,
            change,
            (self.arguments, self.keywords),
            is_leaf=lambda one: not isinstance(one, tuple) and type(one) not in (list, dict),
        )
        return Call(self.function, arguments, keywords)

    def without_repeats(self) -> "Call":
        """A tensor that an example gives twice is meant as two inputs."""
        seen: Counter[int] = Counter()

        def distinct(tensor: torch.Tensor) -> torch.Tensor:
            seen[id(tensor)] += 1
            is_repeat = seen[id(tensor)] > 1
            return tensor.detach().requires_grad_(tensor.requires_grad) if is_repeat else tensor

        other = self.mapped(distinct)
        return self if len(seen) == seen.total() else other


def unused_name(wish: str, taken: Any) -> str:
    name, number = wish, 1
    while name in taken:
        number += 1
        name = f"{wish}_{number}"
    return name


class Modes(NamedTuple):
    grad_mode: bool
    inference_mode: bool
    cpu_autocast: torch.dtype | None
    cuda_autocast: torch.dtype | None
    default_dtype: torch.dtype
    default_device: torch.device | None

    @staticmethod
    def now() -> "Modes":
        return Modes(*current_modes())


def current_modes() -> tuple[Any, ...]:
    """The fields of `Modes`. Every call asks for them, and a plain tuple is made faster."""
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None,
        torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None,
        torch.get_default_dtype(),
        torch.get_default_device() if torch._C._len_torch_function_stack() else None,
    )


@contextlib.contextmanager
def autocast(cpu: torch.dtype | None, cuda: torch.dtype | None) -> Iterator[None]:
    """Without its cache, which would carry a cast of a weight from one trace into the next."""
    was_cached = torch.is_autocast_cache_enabled()
    earlier = {
        one: (torch.is_autocast_enabled(one), torch.get_autocast_dtype(one)) for one in ("cpu", "cuda")
    }
    torch.set_autocast_cache_enabled(False)
    for device, dtype in (("cpu", cpu), ("cuda", cuda)):
        torch.set_autocast_enabled(device, dtype is not None)
        torch.set_autocast_dtype(device, dtype or earlier[device][1])
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(was_cached)
        for device, (was_enabled, dtype) in earlier.items():
            torch.set_autocast_enabled(device, was_enabled)
            torch.set_autocast_dtype(device, dtype)
