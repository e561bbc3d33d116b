"""The PMU from end to end, with the two events that even an emulated one has. scripts/test-aarch64 runs this."""

import json
import os
import re
import sys

from support import IS_X86, Test, build, main, needs_pmu

SHARES = {"six": 0.6, "three": 0.3, "one": 0.1}
ENGINES = ("agent", "ring")


@needs_pmu
class KnownLoop(Test):
    def record_loop(self, *options):
        return self.record(build("known_loop.c"), 1000, options=options)

    def assert_shares(self, profile):
        shares = {name: round(profile.share("_start", "main", name), 4) for name in SHARES}
        print(shares, end=" ", file=sys.stderr)
        for name, share in SHARES.items():
            self.assert_near(shares[name], share, 0.03, profile.report)

    def test_stat_counts_its_instructions(self):
        events = json.loads(self.sonde("stat", "--json", "-e", "instructions:u,cycles:u", "--", build("known_loop.c"), 2000).stdout)["events"]
        print(events["instructions:u"]["mean"], end=" ", file=sys.stderr)
        self.assert_near(events["instructions:u"]["mean"], 2e9, 2e6)
        self.assertGreater(events["instructions:u"]["instructions_per_cycle"], 0.3)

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
                if engine == "ring" and [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [6, 12]:
                    self.skipTest("the ring engine reads groups from Linux 6.12 on")
                profile = self.record_loop("--engine", engine, "-e", "cycles:u,instructions:u")
                functions = {function["name"]: function for function in json.loads(self.sonde("report", "--json", profile.log).stdout)["functions"]}
                counts = {name: functions[name]["events"]["instructions:u"]["self"] for name in SHARES}
                print(counts, end=" ", file=sys.stderr)
                for name, share in SHARES.items():
                    self.assert_near(counts[name], share * 1e9, 3e7)
                self.assertIn("IPC", profile.report)


if __name__ == "__main__":
    main()
