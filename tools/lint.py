"""The project's linters: clang-format, clang-tidy, ruff, mypy, the direction of includes and the order of enums."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"

# A layer may include itself and those before it.
LAYERS = [
    "engine/base",
    "engine/target",
    "engine/algebra",
    "engine/fusion",
    "engine/schedule",
    "engine/kernel",
    "engine/lower",
    "engine/codegen",
    "engine/tensor",
    "engine/reference",
    "engine/sim",
    "engine/gpu",
    "engine/analysis",
    "engine/check",
    "engine/driver",
    "engine/debug",
    "engine/autoschedule",
    "engine/tune",
    "engine/formats",
    "engine/export",
    "engine/launch",
    "engine/model",
    "api",
    "viz",
    "app/workspace",
    "app/cli",
    "app/gui",
]
# Libraries that only one layer may include.
CONFINED = {
    "imgui": "app/gui",
    "implot": "app/gui",
    "GLFW/": "app/gui",
    "EGL/": "app/gui",
    "GL/": "app/gui",
    "graphviz/": "viz",
    "isl/": "engine/analysis",
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
ENUM = re.compile(r"enum class (\w+)[^{;]*\{([^}]*)\}")
ORDERED = re.compile(r" [<>]=? (?:\w+::)*(\w+)::([A-Z]\w*)|(\w+)::([A-Z]\w*) [<>]=? ")


def layer_violations(path: str, text: str) -> list[str]:
    """Messages for the includes of `path` that point against the layers."""
    own = next((layer for layer in LAYERS if path.startswith(layer + "/")), None)
    if own is None:
        return []
    by_folder = {layer.split("/")[-1]: layer for layer in LAYERS}
    messages = []
    for number, line in enumerate(text.splitlines(), 1):
        match = INCLUDE.match(line)
        if not match:
            continue
        header = match.group(1)
        other = by_folder.get(header.split("/")[0])
        home = next((layer for prefix, layer in CONFINED.items() if header.startswith(prefix)), own)
        if header.startswith(".."):
            messages.append(f"{path}:{number}: name {header} by its layer, not by a relative path")
        elif other and LAYERS.index(other) > LAYERS.index(own):
            messages.append(f"{path}:{number}: {own} may not include {header} from {other}")
        elif home != own:
            messages.append(f"{path}:{number}: only {home} may include {header}")
    return messages


def order_violations(texts: dict[str, str]) -> list[str]:
    """Messages for each `<` or `>` with an enumerator. Only a scale, which states its numbers, has an order."""
    code = {path: re.sub(r"//.*", "", text) for path, text in texts.items()}
    unordered = {
        (name, enumerator.strip())
        for text in code.values()
        for name, body in ENUM.findall(text)
        for enumerator in body.split(",")
    }
    return [
        f"{path}:{number}: the order of {name} means nothing; ask a table or a trait about {enumerator}"
        for path, text in code.items()
        for number, line in enumerate(text.splitlines(), 1)
        for name, enumerator in (filter(None, found) for found in ORDERED.findall(line))
        if (name, enumerator) in unordered
    ]


def run(command: list[str]) -> bool:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def project_files() -> list[str]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [name for name in names if (ROOT / name).is_file()]


def translation_units(files: list[str]) -> list[str]:
    """What the build compiles to cover `files`: each source, or the unity file that includes it."""
    wanted = {str(ROOT / name) for name in files}
    units = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = entry["file"]
        included = INCLUDE.findall(Path(unit).read_text()) if "/Unity/" in unit else []
        if wanted.intersection([unit, *included]):
            units.append(unit)
    return sorted(set(units), key=lambda unit: "/Unity/" not in unit)


def clang_tidy(files: list[str]) -> bool:
    # The environment's clang has no headers of its own, so it borrows the compiler's.
    compiler = "x86_64-conda-linux-gnu-g++"
    headers = subprocess.check_output([compiler, "-print-file-name=include"], text=True).strip()
    command = ["clang-tidy", "-p", str(BUILD), "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    command += [f"--header-filter=^{re.escape(str(ROOT))}/(engine|api|viz|app|test)/"]
    # It cannot parse that compiler's SSE intrinsics, which ImGui would include.
    command += [f"--extra-arg=-idirafter{headers}", "--extra-arg=-DIMGUI_DISABLE_SSE"]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: run([*command, unit]), translation_units(files)))
    return all(results)


def check_layers(files: list[str]) -> bool:
    messages = [message for name in files for message in layer_violations(name, (ROOT / name).read_text())]
    for message in messages:
        print(message)
    return not messages


def check_enums(files: list[str]) -> bool:
    headers = [name for name in project_files() if name.endswith(".h")]
    found = order_violations({name: (ROOT / name).read_text() for name in sorted({*files, *headers})})
    messages = [message for message in found if message.split(":")[0] in files]
    for message in messages:
        print(message)
    return not messages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="files or folders; default: the whole project")
    parser.add_argument("--fix-format", action="store_true", help="reformat instead of checking")
    arguments = parser.parse_args()

    chosen = [Path(name).resolve() for name in arguments.files] or [ROOT]
    files = [name for name in project_files() if any((ROOT / name).is_relative_to(top) for top in chosen)]
    cpp = [name for name in files if name.endswith((".cpp", ".h"))]
    python = [name for name in files if name.endswith(".py")]
    typed = [name for name in python if not name.startswith("test/")]

    if arguments.fix_format:
        formatted = [
            not cpp or run(["clang-format", "-i", *cpp]),
            not python or run(["ruff", "format", *python]),
        ]
        return 0 if all(formatted) else 1

    results = {
        "layers": check_layers(cpp),
        "enums": check_enums(cpp),
        "clang-format": not cpp or run(["clang-format", "--dry-run", "--Werror", *cpp]),
        "ruff": not python
        or (run(["ruff", "check", *python]) and run(["ruff", "format", "--check", *python])),
        "mypy": not typed or run(["mypy", *typed]),
        "clang-tidy": clang_tidy(cpp),
    }
    for name, passed in results.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
