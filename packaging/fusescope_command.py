"""The command `fusescope` of the wheel. It is outside the package, which imports PyTorch."""

import os
import sys
from pathlib import Path


def main() -> None:
    packages = Path(__file__).parent
    # The libraries were built to look for these in a conda environment.
    for name, path in {
        "FONTCONFIG_FILE": "/etc/fonts/fonts.conf",
        "XLOCALEDIR": "/usr/share/X11/locale",
    }.items():
        os.environ.setdefault(name, path)
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{packages}/nvidia/cu13/bin"  # For nvdisasm.
    program = f"{packages}/fusescope/installed/bin/fusescope"
    os.execv(program, [program, *sys.argv[1:]])
