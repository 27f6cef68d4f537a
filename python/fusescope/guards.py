"""Whether a later call finds in Python what a traced one found. It is checked at each call, so it is compiled."""

import types
from collections.abc import Sequence
from typing import Any

from fusescope.holders import are_same, is_same
from fusescope.state import Part, State


class Guards:
    """They hold no tensor, and no object of the user's that another of the same make could replace."""

    def __init__(self, state: State) -> None:
        self.lines: list[str] = []
        self.subjects: list[str] = []  # For each line.
        self.constants: dict[str, Any] = {"is_same": is_same, "are_same": are_same}
        self.bound: set[Part] = set()
        for k, (label, part) in enumerate(state.call):
            self._expect(f"call[{k}]", part, spelled([label]))
        for part in state.roots:
            self._add(f"p{part.place} = {self._constant(part.value)}", "")
            self.bound.add(part)
        order = [part for part in state.parts if part in self.bound]
        for part in order:  # It grows, so that each is read after what holds it.
            order += self._read(state, part)
        self.bound.clear()
        for question in state.questions.values():
            if (answer := question.answer()) is not TypeError:  # Else it is about its arguments.
                self._check(f"{self._constant(question.answer)}() != {self._constant(answer)}", str(question))
        distinct = [f"id(p{part.place})" for part in state.by_id.values()]
        self._check(f"len({{{', '.join(distinct)}}}) != {len(distinct)}", "which objects are the same")
        self._add(f"return [{', '.join(f'p{part.place}' for part in state.parts)}]", "")
        body = "".join(f"  {line}\n" for line in self.lines)
        exec(  # noqa: S102 - The text has only numbers and names of our own.
            f"def check(call):\n try:\n{body}"
            " except (KeyError, ValueError) as error:\n  return error.__traceback__.tb_lineno - 3",
            self.constants,
        )
        # The state's parts as they are in this call, or else the line that failed.
        self.check: Any = self.constants["check"]

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def _add(self, line: str, subject: str) -> None:
        self.lines.append(line)
        self.subjects.append(subject)

    def _check(self, failure: str, subject: str) -> None:
        self._add(f"if {failure}: return {len(self.lines)}", subject)

    def _expect(self, code: str, expected: Any, subject: str) -> list[Part]:
        """The part, if this is the first way to it."""
        if not isinstance(expected, Part):
            value = self._constant(expected)
            self._check(f"{code} is not {value} and not is_same({code}, {value})", subject)
            return []
        name = f"p{expected.place}"
        if expected in self.bound:
            self._check(f"{code} is not {name}", subject)
            return []
        self.bound.add(expected)
        if expected.is_unique:
            self._check(f"({name} := {code}) is not {self._constant(expected.value)}", subject)
        else:
            self._check(f"type({name} := {code}) is not {self._constant(type(expected.value))}", subject)
        return [expected]

    def _read(self, state: State, part: Part) -> list[Part]:
        name, found = f"p{part.place}", []
        for contents, (items, expected) in part.contents.items():
            found += self._read_contents(
                part, self._constant(contents.read), items, expected, contents.labels(part.value)
            )
        if part.attributes is None:
            return found
        self._add(
            f"d = {self._constant(part.attributes)}" if part.is_shared() else f"d = {name}.__dict__", ""
        )
        count, subject = len(part.before), f"the attributes of {spelled(part.path)}"
        if part.is_open:
            self._check(f"len(d) != {count}", subject)
        elif absent := state.absent_names(part):
            has_more = f"not {self._constant(absent)}.isdisjoint(d)"
            self._check(
                f"len(d) != {count} and {has_more}" if part.is_shared() else f"d and {has_more}", subject
            )
        for key, expected in part.followed.items():
            found += self._expect(f"d[{self._constant(key)}]", expected, spelled((*part.path, key)))
        return found

    def _read_contents(
        self, part: Part, read: str, items: Sequence[Any], expected: list[Any], labels: Sequence[Any]
    ) -> list[Part]:
        name, subject = f"p{part.place}", spelled(part.path)
        if not items and type(part.value).__module__ in ("builtins", "collections"):
            self._check(name, subject)
            return []
        if not any(isinstance(one, Part) for one in expected):
            self._check(f"not are_same({read}({name}), {self._constant(items)})", subject)
            return []
        self._add(f"{''.join(f'i{k}, ' for k in range(len(items)))}= {read}({name})", subject)
        stem = () if isinstance(part.value, types.FunctionType) else part.path
        return [
            found
            for k, (one, label) in enumerate(zip(expected, labels or range(len(items)), strict=True))
            for found in self._expect(f"i{k}", one, spelled((*stem, str(label))))
        ]


def spelled(path: Sequence[str]) -> str:
    return f"`{'.'.join(filter(None, path))}`" if any(path) else "the function"
