"""Times a sample after each of its steps, as against_torch.py times a workload."""

import argparse
import functools
import json
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import against_torch as bench
import torch

LONGEST_REPEATED_US = 20_000
PEERS = bench.PEERS | {
    "attention": functools.partial(torch.nn.functional.scaled_dot_product_attention, is_causal=True)
}


def exported(program, sample, count, folder):
    """None where the steps so far leave a problem."""
    source = Path(folder, f"after_{count}.json")
    source.write_text(json.dumps(sample | {"schedule": sample["schedule"][:count], "notes": {}}))
    path = source.with_suffix(".py")
    if subprocess.run(
        [program, "export", source, "--as", "torch", "-o", path], capture_output=True, check=False
    ).returncode:
        return None
    return path


def microseconds(module, input_sets, exact):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    results = module.run(*input_sets[0])
    end.record()
    bench.check(module.__name__, results, exact)
    if start.elapsed_time(end) * 1000 > LONGEST_REPEATED_US:
        return start.elapsed_time(end) * 1000
    graph, _ = bench.captured(module.run, input_sets)
    return statistics.median(bench.replay_us(graph) for _ in range(5)) / len(input_sets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("peer", choices=PEERS, help="the workload that computes the same")
    parser.add_argument("--skip", type=int, nargs="*", default=[], help="steps that would run for minutes")
    parser.add_argument("--program", default=bench.ROOT / "build/bin/fusescope")
    arguments = parser.parse_args()
    sample = json.loads(arguments.sample.read_text())
    counts = [count for count in range(1, len(sample["schedule"]) + 1) if count not in arguments.skip]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        paths = list(pool.map(lambda count: exported(arguments.program, sample, count, folder), counts))
        modules = [path and bench.imported(path) for path in paths]
        input_sets = [bench.new_inputs(modules[-1], sample["sizes"]) for _ in range(4)]

        def load(module):
            major, minor = torch.cuda.get_device_capability()
            module.ensure_context(0)
            module.loaded(module.BEST, 10 * major + minor)

        list(pool.map(load, filter(None, modules)))
    modules[-1].run(*input_sets[0])  # The first operator that is called imports much of PyTorch.
    exact = bench.as_tuple(PEERS[arguments.peer](*(one.double() for one in input_sets[0])))
    for count, module in reversed(list(zip(counts, modules, strict=True))):
        time = f"{microseconds(module, input_sets, exact):.1f}" if module else "problem"
        print(count, time, sample["schedule"][count - 1], sep="\t", flush=True)


if __name__ == "__main__":
    main()
