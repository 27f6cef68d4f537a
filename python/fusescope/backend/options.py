"""What `torch.compile` passes on as `options`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

FOLDERS = ("record", "compare")


class Options(NamedTuple):
    simulate: bool = False
    exact: bool = False
    record: Path | None = None
    compare: Path | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        chosen = {}
        for name, value in given.items():
            if name not in cls._fields:
                raise ValueError(f"the backend has no option `{name}`, only {', '.join(cls._fields)}")
            if name not in FOLDERS and not isinstance(value, bool):
                raise TypeError(f"the option `{name}` takes True or False, not {value!r}")
            if name in FOLDERS and value is not None:
                if not isinstance(value, str | os.PathLike) or not value:
                    raise TypeError(f"the option `{name}` takes a folder, not {value!r}")
                value = Path(value).absolute()
                value.mkdir(parents=True, exist_ok=True)
            chosen[name] = value
        return cls(**chosen)

    @property
    def keeps_random_numbers(self) -> bool:
        """PyTorch then draws them, so that they are eager's."""
        return self.exact or self.compare is not None
