"""Holds the README, the manual and `--help` to the program: manual_test.py PROGRAM [TEST...]

Each line of an `sh` block is run, and must succeed. In other blocks, a line that starts with `$ ` is run, and must
print the lines after it, in which `…` stands for any text. A comment `# needs …` says why a line cannot run here.
The commands of earlier releases' manuals, in test/kept/RELEASE-commands.txt, are run too.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = sys.argv.pop(1)
PAGES = [ROOT / "README.md", ROOT / "NOTICE.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUN_ELSEWHERE = {
    "models-tutorial.md": "test/python runs it",
    "pytorch-tutorial.md": "test/python runs it",
    "library.md": "test/install runs it",
    "install.md": "it makes an environment",
}


@functools.cache
def printed(*arguments: str) -> str:
    return subprocess.check_output([PROGRAM, *arguments], text=True)


def command_names() -> list[str]:
    listing = printed("--help").split("SUBCOMMANDS:")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+) ", listing, re.MULTILINE)


def helps() -> dict[str, str]:
    return {"": printed("--help")} | {name: printed(name, "--help") for name in command_names()}


def flags_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@dataclass
class Example:
    source: str
    line: str
    shows: list[str] = field(default_factory=list)

    def status(self) -> int:
        return int(self.line.endswith("# exits 1") or any(line.startswith("fault:") for line in self.shows))

    def obstacle(self) -> str | None:
        if need := re.search(r"# (needs (?!no\b).*)", self.line):
            return f"it {need[1]}"
        if not self.line.startswith("fusescope"):
            return RUN_ELSEWHERE.get(self.source, "it builds or tests the checkout")
        return RUN_ELSEWHERE.get(self.source)


def examples() -> list[Example]:
    found = []
    for page in PAGES:
        for language, block in BLOCK.findall(page.read_text()):
            lines = re.sub(r"^\./dev run\b", "fusescope", block, flags=re.MULTILINE).splitlines()
            if language == "sh":
                found += [Example(page.name, line) for line in lines]
            elif block.startswith("$ "):
                found.append(Example(page.name, lines[0][2:], lines[1:]))
    for name, text in helps().items():
        lines = text.split("EXAMPLES:\n")[1].split("\n\n")[0].splitlines()
        found += [Example(f"{name} --help", line.strip()) for line in lines if line]
    return found


def released_examples() -> list[Example]:
    return [
        Example(file.name, line)
        for file in sorted(ROOT.glob("test/kept/*-commands.txt"))
        for line in file.read_text().splitlines()
        if line and not line.startswith("#")
    ]


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class Pages(unittest.TestCase):
    def test_the_reference_pages_are_those_of_the_tables(self) -> None:
        for table in ["ops", "steps"]:
            remedy = f"run `./dev run {table} --markdown > docs/{table}.md`"
            self.assertEqual((ROOT / f"docs/{table}.md").read_text(), printed(table, "--markdown"), remedy)

    def test_links_lead_somewhere(self) -> None:
        for page in PAGES:
            for path, anchor in re.findall(
                r"\]\((?!https:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
            ):
                target = page.parent / path if path else page
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    self.assertTrue(target.exists() and (not anchor or anchor in anchors_of(target)))

    def test_every_page_is_in_the_readme(self) -> None:
        readme = (ROOT / "README.md").read_text()
        self.assertEqual([page.name for page in PAGES[1:] if f"{page.name})" not in readme], [])

    def test_every_command_and_flag_is_described(self) -> None:
        described = flags_in("".join(page.read_text() for page in PAGES))
        commands = (ROOT / "docs/commands.md").read_text()
        for name, text in helps().items():
            self.assertIn(f"`{name}", commands)
            self.assertEqual(flags_in(text) - described, set(), name)


class Commands(unittest.TestCase):
    def test_of_this_manual(self) -> None:
        self.run_all(examples())

    def test_of_released_manuals(self) -> None:
        self.run_all(released_examples())

    def run_all(self, listed: list[Example]) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in ["samples", "docs"]:
            shutil.copytree(ROOT / name, folder / name)
        # The window opens off screen, and closes again.
        stand_in = f"""fusescope() {{
            case $1 in {"|".join(command_names())}|--version) ;; *) set -- "$@" --headless ;; esac
            CUDA_VISIBLE_DEVICES= {shlex.quote(PROGRAM)} "$@"
        }}"""
        runnable = [example for example in listed if not example.obstacle()]
        self.assertGreater(len(runnable), 50)
        for example in runnable:
            with self.subTest(source=example.source, line=example.line):
                result = subprocess.run(
                    ["bash", "-o", "pipefail", "-c", f"{stand_in}\n{example.line}"],
                    cwd=folder,
                    env=os.environ | {"XDG_CONFIG_HOME": str(folder)},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    check=False,
                )
                self.assertEqual(result.returncode, example.status(), result.stdout[-2000:])
                for line in example.shows:
                    self.assertRegex(result.stdout, ".*".join(map(re.escape, line.split("…"))) or "^")


class CommandsThatCannotRunHere(unittest.TestCase):
    def test_have_their_flags(self) -> None:
        reasons = []
        for example in examples() + released_examples():
            if not example.obstacle():
                continue
            words = shlex.split(example.line, comments=True)
            if words[0] == "fusescope":
                known = flags_in(helps().get(words[1], helps()[""]))
                self.assertLessEqual({word for word in words if word.startswith("--")}, known, example.line)
            reasons.append(f"{example.source}: {example.line.split('#')[0].strip()}: {example.obstacle()}")
        print("", *reasons, sep="\n")
        self.skipTest(f"{len(reasons)} commands were not run")


if __name__ == "__main__":
    outcome = unittest.main(exit=False, verbosity=2).result
    sys.exit(1 if not outcome.wasSuccessful() else 77 if outcome.skipped else 0)
