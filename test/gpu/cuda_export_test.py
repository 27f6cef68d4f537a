"""Runs cases of export_caller.cu: cuda_export_test.py PROGRAM CASE... Exits 77 without nvcc, or a GPU that they need."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM, *CASES = sys.argv[1:]
HERE = Path(__file__).resolve().parent
EXPORTS = [
    [HERE / "fusions/staged_rows.json"],
    [HERE / "fusions/waiting_rows.json"],
    [HERE / "fusions/lookup.json"],
    [HERE / "../workloads/gemm_tn.json", "--auto", "--size=M=256", "--size=N=256", "--size=K=256"],
]


def main():
    probe = [PROGRAM, "run", *EXPORTS[2], "--device=gpu"]
    has_gpu = subprocess.run(probe, capture_output=True, check=False).returncode != 3
    if not shutil.which("nvcc") or not (has_gpu or CASES == ["refusals"]):
        print("skipped: this needs nvcc and a GPU")
        return 77
    texts = [subprocess.check_output([PROGRAM, "export", *one, "--as=cuda"], text=True) for one in EXPORTS]
    architecture = texts[0].split("Build with: nvcc ")[1].split()[0]
    with tempfile.TemporaryDirectory() as folder:
        source, caller = Path(folder, "caller.cu"), Path(folder, "caller")
        source.write_text("".join(texts) + (HERE / "export_caller.cu").read_text())
        subprocess.run(
            ["nvcc", architecture, "-DNDEBUG", "-Werror=all-warnings", source, "-o", caller], check=True
        )
        # An assertion ends its context, so each case has a process.
        statuses = {
            case: subprocess.run([caller, case], check=False, timeout=120).returncode for case in CASES
        }
    print(statuses)
    return int(any(statuses.values()))


if __name__ == "__main__":
    sys.exit(main())
