"""Compiles exports of the workloads, with Auto: architectures_test.py PROGRAM LIBNVRTC [--all].

Each is made for an architecture and compiled for it. One that uses nothing special is also compiled for all the others.
PyTorch's kernels go through NVRTC, and the CUDA files through nvcc if that is on the PATH. Without --all it takes a slice.
"""

import ast
import ctypes
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

PROGRAM = sys.argv[1]
NVRTC = ctypes.CDLL(sys.argv[2])
WORKLOADS = Path(__file__).resolve().parents[1] / "workloads"
DEFAULT = "sm_90a"
SPECIAL = re.compile(r"mma\.|cp\.async\.bulk|__cluster_dims__")
# A workload, what it is made for, and what it is compiled for.
SLICE = [
    ("softmax", DEFAULT, "sm_75"),
    ("layer_norm", DEFAULT, "sm_75"),
    ("max_pool", DEFAULT, "sm_80"),
    ("gemm_tn", "sm_88", "sm_88"),
    ("gemm_batched", DEFAULT, DEFAULT),
    ("softmax_wide", "sm_110", "sm_110"),
    ("total_sum", "sm_103", "sm_103"),
    ("rope", "sm_121", "sm_121"),
]


def architectures():
    count = ctypes.c_int()
    NVRTC.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    known = (ctypes.c_int * count.value)()
    NVRTC.nvrtcGetSupportedArchs(known)
    return [f"sm_{one}" for one in sorted(known)] + [DEFAULT]


def sources(workload, arch, form):
    """Without their comments, so that those which differ only there are compiled once."""
    command = [PROGRAM, "export", WORKLOADS / f"{workload}.json", "--auto", f"--arch={arch}", f"--as={form}"]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    found = [text]
    if form == "torch":
        assignments = [node for node in ast.parse(text).body if isinstance(node, ast.Assign)]
        found = [node.value.value for node in assignments if node.targets[0].id in ("BEST", "GENERAL")]
        assert len(found) == 2
    return [re.sub(r"(?m)^//.*\n", "", one) for one in found]


def nvrtc_complaint(source, arch):
    program = ctypes.c_void_p()
    NVRTC.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    options = (ctypes.c_char_p * 2)(f"--gpu-architecture={arch}".encode(), b"--std=c++17")
    failed = NVRTC.nvrtcCompileProgram(program, len(options), options)
    size = ctypes.c_size_t()
    NVRTC.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    NVRTC.nvrtcGetProgramLog(program, log)
    NVRTC.nvrtcDestroyProgram(ctypes.byref(program))
    return f"status {failed}: {log.value.decode()}" if failed else None


def nvcc_complaint(source, arch, with_host):
    command = ["nvcc", f"-gencode=arch=compute_{arch[3:]},code={arch}", "-c" if with_host else "-cubin"]
    command += ["-o", "/dev/null", "-x", "cu", "-"]
    finished = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    return f"status {finished.returncode}: {finished.stderr}" if finished.returncode else None


def every_case():
    for workload in sorted(file.stem for file in WORKLOADS.glob("*.json")):
        yield from ((workload, arch, arch) for arch in architectures())
        if not any(map(SPECIAL.search, sources(workload, DEFAULT, "torch"))):
            yield from ((workload, DEFAULT, arch) for arch in architectures() if arch != DEFAULT)


def main():
    for arch in architectures():
        sources("stencil", arch, "torch")
    forms = ["torch", "cuda"] if shutil.which("nvcc") else ["torch"]
    if "cuda" not in forms:
        print("skipped: the CUDA exports, since nvcc is not on the PATH")
    complaints = {}
    built_for_host = set()
    counts = Counter()
    for workload, made_for, arch in every_case() if "--all" in sys.argv else SLICE:
        for form in forms:
            keys = [(source, arch) for source in sources(workload, made_for, form)]
            for source, _ in (key for key in keys if key not in complaints):
                if form == "torch":
                    complaints[source, arch] = nvrtc_complaint(source, arch)
                else:
                    complaints[source, arch] = nvcc_complaint(source, arch, source not in built_for_host)
                    built_for_host.add(source)
            failures = [complaints[key] for key in keys if complaints[key]]
            if failures:
                print(
                    f"{workload} as {form}, made for {made_for}, fails for {arch}: {failures[0]}", flush=True
                )
            counts[
                form, "their own" if made_for == arch else "another", "FAIL" if failures else "compile"
            ] += 1
    for (form, which, outcome), count in sorted(counts.items()):
        print(f"--as {form}: {count} {outcome} for {which} architecture")
    print(f"{len(complaints)} distinct compilations")
    return int(any(complaints.values()))


if __name__ == "__main__":
    sys.exit(main())
