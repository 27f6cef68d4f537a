"""Packs the build, the libraries that it loads and the Python module into a wheel. Run it with `./dev wheel`."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = (ROOT / ".conda-env").resolve()
PROGRAMS = ("fusescope", "fusescope-window")
# NVRTC is a wheel of its own, and OpenGL must be that of the machine's drivers.
LEFT_OUT = ("libnvrtc", "libGL", "libEGL", "libOpenGL")
# Dear ImGui is linked to SDL 2, which opens this as it is loaded.
OPENED = ("libSDL3.so.0",)
REQUIRED = ("nvidia-cuda-nvrtc>=13,<14", "nvidia-cuda-nvdisasm>=13,<14", "numpy")


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def libraries_of(program: Path) -> dict[str, Path]:
    """Those of the environment, by the names under which they are loaded."""
    loaded = {
        name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/.*) \(", output("ldd", program))
    }
    return {
        name: path
        for name, path in loaded.items()
        if path.is_relative_to(ENVIRONMENT) and not name.startswith(LEFT_OUT)
    }


def copy_licences(libraries: set[Path], folder: Path) -> None:
    """For each package that has one of them: its version, its source and its licence."""
    names = {str(path.relative_to(ENVIRONMENT)) for path in libraries}
    lines = []
    for record in sorted(ENVIRONMENT.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if not names.isdisjoint(package["files"]):
            lines.append(
                f"{package['name']} {package['version']}, from {package['channel'].rpartition('/')[2]}: {package['license']}\n"
            )
            if (texts := Path(package["extracted_package_dir"], "info/licenses")).is_dir():
                shutil.copytree(texts, folder / package["name"])
    (folder / "libraries.txt").write_text("".join(lines))


def install(prefix: Path) -> None:
    output("cmake", "--install", ROOT / "build", "--prefix", prefix, "--strip")
    for unused in ("include", "lib/cmake", "share/applications", "share/fusescope/python"):
        shutil.rmtree(prefix / unused)
    for library in prefix.glob("lib/libfusescope.so*"):
        library.unlink()
    libraries = {name: (ENVIRONMENT / "lib" / name).resolve() for name in OPENED}
    for loader in [*libraries.values(), *(prefix / "bin").iterdir()]:
        libraries |= libraries_of(loader)
    for name, path in libraries.items():
        shutil.copy(path, prefix / "lib" / name)
        output("x86_64-conda-linux-gnu-strip", "--strip-unneeded", prefix / "lib" / name)
    for library in (prefix / "lib").iterdir():
        output("patchelf", "--set-rpath", "$ORIGIN", library)
    for program in PROGRAMS:
        output(
            "patchelf",
            "--set-rpath",
            "$ORIGIN/../lib:$ORIGIN/../../../nvidia/cu13/lib",
            prefix / "bin" / program,
        )
    copy_licences(set(libraries.values()), prefix / "share/fusescope/licenses")


def describe(folder: Path) -> None:
    project = tomllib.loads((ROOT / "python/pyproject.toml").read_text())["project"]
    info = folder / f"fusescope-{project['version']}.dist-info"
    info.mkdir()
    requirements = [*REQUIRED, *(f'{one}; extra == "torch"' for one in project["dependencies"])]
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: fusescope\nVersion: {project['version']}\n"
        "Summary: A debugger and visualizer for GPU kernel fusion, and a backend for torch.compile\n"
        f"License: MIT\nRequires-Python: {project['requires-python']}\nProvides-Extra: torch\n"
        + "".join(f"Requires-Dist: {one}\n" for one in requirements)
    )
    (info / "WHEEL").write_text(
        "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp311-abi3-manylinux_2_28_x86_64\n"
    )
    groups = project["entry-points"] | {"console_scripts": {"fusescope": "fusescope_command:main"}}
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, entries in groups.items()
            for name, target in entries.items()
        )
    )


def main() -> None:
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "fusescope")
        shutil.copytree(ROOT / "python/fusescope", package, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "packaging/fusescope_command.py", folder)
        install(package / "installed")
        describe(Path(folder))
        print(output("wheel", "pack", folder, "--dest-dir", destination), end="")


if __name__ == "__main__":
    main()
