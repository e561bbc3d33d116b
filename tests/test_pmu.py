"""The PMU from end to end. scripts/test-aarch64 runs this on an emulated one, which has only cycles and instructions."""

import functools
import json
import math
import re
import resource
import subprocess
import sys
import unittest

from support import HARDWARE, IS_X86, KERNEL, Test, build, can_count, main, needs_mono, needs_pmu

SHARES = {"six": 0.6, "three": 0.3, "one": 0.1}
ENGINES = ("agent", "ring")
BRANCHES = 4


@functools.lru_cache(maxsize=None)
def millions():
    """Instructions for about 3000 samples. A real CPU runs ten times as many in that time as the emulated one."""
    program, before = build("known_loop.c"), resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run([program, "1000"], check=True, timeout=60)
    return 1000 * math.ceil(2.5 / (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before))


@needs_pmu
class KnownLoop(Test):
    def record_loop(self, *options):
        return self.record(build("known_loop.c"), millions(), options=options)

    def count_in_loop(self, names, size):
        return json.loads(self.sonde("stat", "--json", "-e", ",".join(names), "--", build("known_loop.c"), size).stdout)["events"]

    def assert_shares(self, profile):
        shares = {name: round(profile.share("_start", "main", name), 4) for name in SHARES}
        print(shares, end=" ", file=sys.stderr)
        for name, share in SHARES.items():
            self.assert_near(shares[name], share, 0.03, profile.report)

    def test_stat_counts_its_instructions(self):
        events = self.count_in_loop(["instructions:u", "cycles:u"], 2000)
        print(events["instructions:u"]["mean"], end=" ", file=sys.stderr)
        self.assert_near(events["instructions:u"]["mean"], 2e9, 2e6)
        self.assertGreater(events["instructions:u"]["instructions_per_cycle"], 0.3)

    @unittest.skipUnless(can_count(HARDWARE, BRANCHES), "this PMU does not count branches")
    def test_stat_counts_its_branches(self):
        self.assert_near(self.count_in_loop(["branches:u"], 2000)["branches:u"]["mean"], 1e9, 1e7)

    def test_stat_scales_events_that_take_turns(self):
        events = self.count_in_loop([f"instructions:{'u' * (1 + i)}" for i in range(24)], millions())
        self.assertEqual(len(events), 24)
        for event in events.values():
            self.assertTrue(event["scaled"])
            self.assert_near(event["mean"], millions() * 1e6, 0.2 * millions() * 1e6)

    def test_a_fixed_period_gives_the_shares(self):
        for engine in ENGINES:
            with self.subTest(engine):
                self.assert_shares(self.record_loop("--engine", engine, "-e", "instructions:u", "-c", millions() * 300))

    def test_cycles_give_the_shares(self):
        for engine in ENGINES:
            with self.subTest(engine):
                profile = self.record_loop("--engine", engine, "-e", "cycles")
                self.assertRegex(profile.report, rf"Engine +{engine}")
                self.assert_shares(profile)

    def test_a_native_name(self):
        name = "UNHALTED_CORE_CYCLES" if IS_X86 else "CPU_CYCLES"
        if name not in self.sonde("events", name).stdout:
            self.skipTest(f"libpfm4 has no {name} for this CPU")
        self.assert_shares(self.record_loop("-e", name))

    def test_a_group_gives_each_function_its_instructions(self):
        for engine in ENGINES:
            with self.subTest(engine):
                if engine == "ring" and KERNEL < [6, 12]:
                    self.skipTest("the ring engine reads groups from Linux 6.12 on")
                profile = self.record_loop("--engine", engine, "-e", "cycles:u,instructions:u")
                functions = {function["name"]: function for function in json.loads(self.sonde("report", "--json", profile.log).stdout)["functions"]}
                counts = {name: functions[name]["events"]["instructions:u"]["self"] for name in SHARES}
                print(counts, end=" ", file=sys.stderr)
                for name, share in SHARES.items():
                    self.assert_near(counts[name], share * millions() * 1e6, 0.03 * millions() * 1e6)
                self.assertIn("IPC", profile.report)
                self.assertTrue(0.3 < float(re.search(r"([\d.]+)  six", profile.report)[1]) < 8, profile.report)

    @needs_mono
    def test_mono_module(self):
        profile = self.record_mono("sample=cycles/1000", build("OneBusy.cs"), 1)
        self.assertIn("cycles sampled", profile.report)
        self.assertGreater(profile.share("Crunch"), 0.7)


if __name__ == "__main__":
    main()
