"""PyTorch's symbolic integers, as a fusion file spells them."""

from typing import Any

import sympy
import torch

from fusescope.errors import CaptureError

Sizes = dict[str, int]
# By the name of the SymPy class. `{}` stands for each argument.
FUNCTIONS = {
    "FloorDiv": "({} / {})",
    "CleanDiv": "({} / {})",
    "Mod": "({} % {})",
    "PythonMod": "({} % {})",
    "Max": "max({}, {})",
    "Min": "min({}, {})",
}


def is_symbolic(value: Any) -> bool:
    return isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)


def expression(value: Any) -> sympy.Expr:
    """Arithmetic on the result adds no guard, as that on a SymInt would."""
    return value.node.expr if is_symbolic(value) else sympy.sympify(value)


class Extents:
    """Named symbols become sizes. The others keep the value that they had in the example."""

    def __init__(self, names: dict[sympy.Symbol, str], examples: dict[sympy.Symbol, int]) -> None:
        self.names = names
        self.values = {name: examples[symbol] for symbol, name in names.items()}
        self.fixed = {
            symbol: sympy.Integer(value) for symbol, value in examples.items() if symbol not in names
        }

    def of(self, value: Any) -> sympy.Expr:
        result = expression(value).subs(self.fixed)
        if not result.free_symbols <= self.names.keys():
            raise CaptureError("a size or a number depends on a tensor's values")
        return result

    def shape(self, tensor: torch.Tensor) -> list[sympy.Expr]:
        return [self.of(extent) for extent in tensor.shape]

    def at(self, extent: sympy.Expr, sizes: Sizes) -> int:
        return int(extent.subs({symbol: sizes[name] for symbol, name in self.names.items()}))

    def named(self, extent: sympy.Expr) -> sympy.Expr:
        """In the user's names, and so comparable with that of another trace."""
        return extent.xreplace(
            {symbol: sympy.Symbol(name, integer=True) for symbol, name in self.names.items()}
        )

    def spelled(self, extent: sympy.Expr) -> int | str:
        if extent.is_Integer:
            return int(extent)
        if extent.is_Symbol:
            return self.names[extent]
        parts = [str(self.spelled(part)) for part in extent.args]
        if extent.is_Add:
            return f"({' + '.join(parts)})"
        if extent.is_Mul:
            return f"({' * '.join(parts)})"
        if extent.is_Pow and extent.exp.is_Integer and extent.exp > 0:
            return f"({' * '.join(parts[:1] * int(extent.exp))})"
        if type(extent).__name__ in FUNCTIONS and len(parts) == 2:
            return FUNCTIONS[type(extent).__name__].format(*parts)
        raise CaptureError(f"the size {self.named(extent)} cannot be written in a fusion")
