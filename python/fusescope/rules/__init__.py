"""What each ATen op that the decompositions leave means in a fusion."""

from fusescope.rules import creation, elementwise, indexing, movement, products, reductions  # noqa: F401
from fusescope.rules.site import RULES, Site

__all__ = ["RULES", "Site"]
