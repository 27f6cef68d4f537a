"""Fusion files as JSON: whether two compute the same, and saving one without losing what the user added."""

import functools
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fusescope.errors import CaptureError, ProgramError
from fusescope.program import program

File = str | os.PathLike[str] | None
Knobs = Mapping[str, int] | None
CAPTURED_KEYS = {"format", "name", "sizes", "inputs", "ops", "outputs", "boundaries"}


def names_of(tensors: Sequence[Any]) -> list[str]:
    return [one if isinstance(one, str) else one["name"] for one in tensors]


def interface_of(document: dict[str, Any]) -> Any:
    """An input is known by its place, as in a call."""
    inputs = {name: place for place, name in enumerate(names_of(document["inputs"]))}
    outputs = [{} if isinstance(one, str) else one for one in document["outputs"]]
    return [
        {
            key: inputs[part] if key == "overwrites" else part
            for key, part in one.items()
            if key not in ("name", "range")
        }
        for one in [*document["inputs"], {}, *outputs]
    ]


def ops_of(document: dict[str, Any]) -> list[Any]:
    """With tensors numbered, since their names mean nothing."""
    numbers = {name: (-1, place) for place, name in enumerate(names_of(document["inputs"]))}
    ops: list[Any] = []
    for k, op in enumerate(document["ops"]):
        operands = [numbers.get(one, one) for one in op.get("in", [])]
        # As text, since 1 == 1.0 and 0.0 == -0.0.
        ops.append(json.dumps(op | {"in": operands, "out": None}, sort_keys=True))
        results = op["out"] if isinstance(op["out"], list) else [op["out"]]
        numbers |= {name: (k, place) for place, name in enumerate(results)}
    return [*ops, [numbers[name] for name in names_of(document["outputs"])]]


def refuse_other_fusion(file: File, document: dict[str, Any], own: dict[str, Any]) -> None:
    if interface_of(document) != interface_of(own):
        raise CaptureError(f"{file} has other inputs or outputs than the captured `{own['name']}`")
    for k, (theirs, ours) in enumerate(zip(ops_of(document), ops_of(own), strict=False)):
        if theirs != ours:
            found, wanted = (
                json.dumps(one["ops"][k]) if k < len(one["ops"]) else "no more ops" for one in (document, own)
            )
            raise CaptureError(
                f"{file} computes something else than the captured `{own['name']}`: it has {found} where the capture has {wanted}"
            )


def text_of(document: dict[str, Any]) -> str:
    """An input, an op or a step a line."""

    def spelled(key: str, part: Any) -> str:
        if key in ("notes", "origins"):
            return (
                "{\n" + ",\n".join(f"    {line(name)}: {line(item)}" for name, item in part.items()) + "\n  }"
            )
        if isinstance(part, list) and any(isinstance(item, dict) or key == "schedule" for item in part):
            return "[\n" + ",\n".join(f"    {line(item)}" for item in part) + "\n  ]"
        return line(part)

    line = functools.partial(json.dumps, ensure_ascii=False)
    entries = ",\n".join(f'  "{key}": {spelled(key, part)}' for key, part in document.items())
    return f"{{\n{entries}\n}}\n"


def holds_work(path: Path) -> bool:
    """Whether it has more than a capture writes: steps, a history, comments, or no fusion at all."""
    if not path.is_file() or not (text := path.read_bytes()).strip():
        return False
    try:
        return not {"format", "inputs"} & json.loads(text).keys() or any(
            part for key, part in json.loads(text).items() if key not in CAPTURED_KEYS
        )
    except (ValueError, AttributeError):
        return True


def save(document: dict[str, Any], path: Path, force: bool) -> None:
    if force or not holds_work(path):
        path.write_text(text_of(document), encoding="utf-8")
        return
    with tempfile.TemporaryDirectory() as folder:
        save(document, own := Path(folder, "fusion.json"), force=True)
        try:
            theirs, ours = (json.loads(program("export", one, "--as=json")) for one in (path.absolute(), own))
            refuse_other_fusion(path, theirs, ours)
        except (CaptureError, ProgramError) as error:
            raise FileExistsError(
                f"{path} holds work that would be lost; pass `force=True` to replace it\n{error}"
            ) from None
