"""Times Auto's exported kernels against PyTorch eager, torch.compile and max-autotune, taking turns."""

import argparse
import importlib.util
import json
import random
import statistics
import subprocess
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F

ROOT = Path(__file__).resolve().parents[2]
ROTATED_BYTES = 250e6  # So that no input is still in L2 when its turn comes again.
SAMPLES = 30


def layer_norm_backward(dy, x, mean, rstd, weight):
    return torch.ops.aten.native_layer_norm_backward(
        dy, x, x.shape[1:], mean, rstd, weight, weight, [True] * 3
    )


def add_rms_norm(x, residual, weight):
    h = x + residual
    return F.rms_norm(h, h.shape[1:], weight, 1e-5), h


def stencil(x):
    p = F.pad(x, (1, 1, 1, 1))
    return (x + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]) * 0.2


PEERS = {
    "bias_gelu": lambda x, bias: F.gelu(x + bias, approximate="tanh"),
    "silu_mul": lambda a, b: F.silu(a) * b,
    "softmax": lambda x: x.softmax(-1),
    "softmax_narrow": lambda x: x.softmax(-1),
    "softmax_wide": lambda x: x.softmax(-1),
    "layer_norm": lambda x, weight, bias: F.layer_norm(x, x.shape[1:], weight, bias),
    "add_rms_norm": add_rms_norm,
    "layer_norm_backward": layer_norm_backward,
    "batch_norm": lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
    "column_sum": lambda x: x.sum(0, dtype=torch.promote_types(x.dtype, torch.float32)),
    "total_sum": lambda x: x.sum(),
    "log_sum_exp": lambda x: x.to(torch.promote_types(x.dtype, torch.float32)).logsumexp(-1),
    "transpose_add": lambda a, b: a + b.t(),
    "rope": lambda x, cos, sin: x * cos + torch.cat((-x[..., 64:], x[..., :64]), -1) * sin,
    "stencil": stencil,
    "max_pool": lambda x: F.max_pool2d(x, 3, 2, 1),
}


def export(program, name, folder):
    target = Path(folder, f"{name}.py")
    source = ROOT / f"test/workloads/{name}.json"
    subprocess.run([program, "export", source, "--auto", "--as", "torch", "-o", target], check=True)
    spec = importlib.util.spec_from_file_location(name, target)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module, json.loads(source.read_text())["sizes"]


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def check(label, results, exact):
    for result, wanted in zip(as_tuple(results), exact, strict=True):
        error = float((result.double() - wanted).norm() / wanted.norm())
        if not error < (1e-2 if result.dtype == torch.bfloat16 else 1e-4):
            raise AssertionError(f"{label} has a relative error of {error}")


def captured(function, input_sets):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [function(*inputs) for inputs in input_sets]
    return graph, results


def replay_us(graph):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # The timed replay is queued behind this one, which hides the host's launch.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000


def measure(program, name, folder):
    module, sizes = export(program, name, folder)

    def new_inputs():
        return [torch.randn(one.shape(sizes), dtype=one.dtype, device="cuda") for one in module.FUSION.inputs]

    input_sets = [new_inputs()]
    while len(input_sets) < 2 or len(input_sets) * sum(one.nbytes for one in input_sets[0]) < ROTATED_BYTES:
        input_sets.append(new_inputs())
    torch.compiler.reset()
    peer = PEERS[name]
    contestants = {
        "eager": peer,
        "compile": torch.compile(peer, dynamic=False),
        "max-autotune": torch.compile(peer, dynamic=False, mode="max-autotune-no-cudagraphs"),
        "Auto": module.run,
    }
    exact = as_tuple(peer(*(one.double() for one in input_sets[0])))
    graphs = {}
    for label, function in contestants.items():
        check(f"{name}, {label},", function(*input_sets[0]), exact)
        graphs[label] = captured(function, input_sets)
    times = {label: [] for label in graphs}
    turns = random.Random(0)
    for _ in range(SAMPLES):
        for label in turns.sample(list(graphs), len(graphs)):
            times[label].append(replay_us(graphs[label][0]) / len(input_sets))
    return {label: statistics.median(samples) for label, samples in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(PEERS), help="default: all sixteen")
    parser.add_argument("--program", default=ROOT / "build/bin/fusescope")
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, in microseconds\n")
    print("| Workload | eager | compile | max-autotune | Auto | Against the fastest |\n|---|" + "---:|" * 5)
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.workloads:
            times = measure(arguments.program, name, folder)
            ratios.append(min(time for label, time in times.items() if label != "Auto") / times["Auto"])
            columns = " | ".join(f"{time:.1f}" for time in times.values())
            print(f"| `{name}` | {columns} | {ratios[-1]:.2f}× |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.3f}×, least {min(ratios):.2f}×")


if __name__ == "__main__":
    main()
