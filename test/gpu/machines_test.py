"""The program on other cards and drivers, which a stand-in plays: machines_test.py PROGRAM STAND_IN_DRIVER."""

import json
import math
import os
import re
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM, DRIVER = sys.argv.pop(1), Path(sys.argv.pop(1))
ROOT = Path(__file__).resolve().parents[2]
SMALL = [ROOT / "samples/softmax.json", "--size=M=2"]
PRODUCT = [ROOT / "test/workloads/gemm_tn.json", "--auto"]
LONG_ROWS = [ROOT / "test/workloads/softmax_wide.json", "--auto"]
# Its grid is four blocks for each multiprocessor.
BY_CARD = [
    ROOT / "test/gpu/fusions/lookup.json",
    "--step=split y 0 gridDim.x outer",
    "--step=parallelize y 0 BIDx",
]
NO_DEVICE, DRIVER_MISMATCH = 100, 803


def attempt(*arguments, **card):
    settings = {f"STAND_IN_{key.upper()}": str(value) for key, value in card.items()}
    environment = (
        os.environ | {"LD_LIBRARY_PATH": str(DRIVER.parent), "STAND_IN_MEGABYTES": "4096"} | settings
    )
    return subprocess.run([PROGRAM, *arguments], env=environment, capture_output=True, text=True, check=False)


def output(*arguments, **card):
    finished = attempt(*arguments, **card)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def report(*arguments, **card):
    return json.loads(attempt("run", *arguments, "--json", **card).stdout)


def codes(report):
    return [one["code"] for one in report["diagnostics"]]


class UnlistedCards(unittest.TestCase):
    def test_the_simulator_works_and_says_what_the_code_is_for(self):
        for capability, arch in (130, "sm_121"), (107, "sm_103"), (91, "sm_90"):
            ran = report(*SMALL, "--device=sim", capability=capability)
            self.assertEqual((ran["ok"], ran["arch"]), (True, arch))
            self.assertIn("unlisted-architecture", codes(ran))

    def test_the_driver_is_given_ptx(self):
        self.assertIn("gpu-launch", codes(report(*SMALL, capability=121, only_ptx=1)))
        ran = report(*SMALL, capability=130, only_ptx=1)
        self.assertEqual(ran["device"], "gpu")
        self.assertGreater(ran["kernels"][0]["time_us"], 0)

    def test_tensor_cores_are_kept(self):
        for capability in 88, 107, 130:
            self.assertIn("mma.sync", output("show", *PRODUCT, "cuda", capability=capability))
            self.assertIn("bf16", output("matrix", capability=capability))

    def test_it_can_be_named_where_it_is_or_with_its_size(self):
        output("show", *SMALL, "cuda", "--arch=sm_130", capability=130)
        output("show", *SMALL, "cuda", "--arch=sm_130,multiprocessors=20")
        refused = attempt("show", *SMALL, "cuda", "--arch=sm_130")
        self.assertEqual(refused.returncode, 2)
        self.assertIn("sm_130,multiprocessors=", refused.stderr)


class Figures(unittest.TestCase):
    def test_naming_the_cards_architecture_keeps_its_size(self):
        for arch, multiprocessors in (
            ("sm_90a", 99),
            ("sm_90", 99),
            ("sm_80", 108),
            ("sm_90,multiprocessors=7", 7),
        ):
            ran = report(*BY_CARD, "--device=sim", f"--arch={arch}")
            self.assertEqual(ran["kernels"][0]["grid"][0], 4 * multiprocessors, arch)

    def test_clusters_are_as_large_as_the_driver_allows(self):
        def clusters(most):
            cuda = output("show", *LONG_ROWS, "cuda", "--size=M=2", "--size=N=65536", cluster=most)
            return [
                math.prod(map(int, one.split(","))) for one in re.findall(r"__cluster_dims__\((.*?)\)", cuda)
            ]

        self.assertEqual([clusters(most) for most in (8, 4, 1)], [[8], [4], []])


class CopyEngine(unittest.TestCase):
    def test_only_a_multicast_names_the_cluster(self):
        tile = [
            "cache_after x as tile via tma",
            "split y 0 32",
            "split y 2 32",
            "reorder y 0 2 1 3",
            "propagate y tile",
            "inline tile 2",
            "parallelize y 3 TIDx",
        ]
        for arch in "sm_90a", "sm_120":
            flags = [
                ROOT / "test/gpu/fusions/negation.json",
                f"--arch={arch}",
                *(f"--step={one}" for one in tile),
            ]
            cuda = output("show", *flags, "cuda")
            self.assertIn("cp.async.bulk.tensor.2d.shared::cta.global", cuda)
            self.assertNotIn("shared::cluster", cuda)
        self.assertNotIn("CALL", output("show", *flags, "sass"))
        self.assertNotIn("shared::cluster", output("export", *flags, "--as=torch"))
        multicast = output("show", *PRODUCT, "cuda", "--arch=sm_90a,cluster=8")
        self.assertRegex(multicast, r"shared::cluster\S*multicast")


class Drivers(unittest.TestCase):
    def test_run_says_that_the_driver_is_too_old(self):
        for flags, status in ([], 0), (["--device=gpu"], 3):
            finished = attempt("run", *SMALL, *flags, version=12040)
            self.assertEqual(finished.returncode, status)
            self.assertIn("the driver is too old: it supports CUDA 12.4", finished.stderr)

    def test_exports_are_for_the_card_all_the_same(self):
        for form in "torch", "cuda":
            text = output("export", *PRODUCT, f"--as={form}", version=12040, capability=86)
            self.assertIn("sm_86", text)
            self.assertNotIn("wgmma.mma_async", text)

    def test_only_a_missing_card_goes_without_saying(self):
        self.assertNotIn("no-gpu", codes(report(*SMALL, start=NO_DEVICE)))
        self.assertIn("no-gpu", codes(report(*SMALL, start=DRIVER_MISMATCH)))
        self.assertIn("is sm_70, older than sm_75", attempt("run", *SMALL, capability=70).stderr)


class Files(unittest.TestCase):
    def test_a_wrong_shape_is_refused_by_its_header(self):
        header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (5,), }"
        with tempfile.TemporaryDirectory() as folder:
            pipe = Path(folder, "x.npy")
            os.mkfifo(pipe)
            for command in "run", "debug", "numerics":
                # The data never comes, and the pipe stays open.
                writer = os.open(pipe, os.O_RDWR)
                os.write(writer, b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
                arguments = [PROGRAM, command, BY_CARD[0], f"--input=x={pipe}"]
                finished = subprocess.run(arguments, capture_output=True, text=True, check=False, timeout=60)
                os.close(writer)
                self.assertIn("its shape is [5], not [4]", finished.stderr)


if __name__ == "__main__":
    unittest.main()
