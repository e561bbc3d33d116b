"""Go's parked goroutines, in wall-clock profiles and in sonde stack."""

import collections
import json
import re
import shutil

from support import IS_X86, SONDE, Profile, Test, build, main, needs, needs_perf, only_in_matrix, printed_numbers

# Older releases call a wait for a mutex semacquire.
PARKED = {"main.receive": "chan receive", "main.send": "chan send", "main.choose": "select", "main.read": "IO wait",
          "main.lock": r"sync\.Mutex\.Lock|semacquire"}


@needs("go")
@needs_perf
class Goroutines(Test):
    def program(self, *flags):
        return build("goroutines.go", *flags)

    def stripped(self):
        self.execute("strip", "-o", "stripped", self.program())
        return self.folder / "stripped"

    def start_ready(self, program, *words):
        process = self.start(program, *words)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def check_snapshot(self, *target):
        snapshot = json.loads(self.sonde("stack", *target, "--json").stdout)
        self.assertEqual(snapshot["notes"], [])
        counts = collections.Counter()
        for task in snapshot["tasks"]:
            names = [frame["function"] for frame in task["frames"]]
            own = next((name for name in names if name.startswith("main.")), None)
            self.assertEqual(task["idle"], own is None, names)
            self.assertEqual(task["stack"], "whole", names)
            self.assertRegex(task["reason"], PARKED.get(own, "."))
            counts[own] += 1
        self.assertGreater(counts.pop(None), 2)
        self.assertEqual(counts, {**dict.fromkeys(PARKED, 1), "main.receive": 21, "main.main": 1})

    def test_snapshot(self):
        process = self.start_ready(self.program(), "park", 60)
        self.check_snapshot("-p", process.pid)
        text = self.sonde("stack", "-p", process.pid).stdout
        self.assertRegex(text, r"\ngoroutine 1: blocked in sleep\n.*runtime.gopark")
        self.assertRegex(text, r"(?s)\n20 tasks \(goroutine \d+, [^\n]*: blocked in chan receive\n.*\nIdle: the runtime's own\n.*runtime.bgsweep")

    def test_stripped(self):
        process = self.start_ready(self.stripped(), "park", 60)
        if IS_X86:
            self.check_snapshot("-p", process.pid)
        else:
            self.assertIn("it is stripped", self.sonde("stack", "-p", process.pid).stdout)

    @only_in_matrix
    def test_other_builds(self):
        for flags in (["-buildmode=pie"], ["-buildmode=pie", "-ldflags=-s"])[:1 + IS_X86]:
            self.check_snapshot("-p", self.start_ready(self.program(*flags), "park", 60).pid)

    @only_in_matrix
    @needs("gcore")
    def test_core(self):
        pid = self.start_ready(self.program(), "park", 60).pid
        self.execute("gcore", "-o", "core", pid)
        self.check_snapshot(f"core.{pid}")

    def test_unknown_version_gets_a_note(self):
        future = self.folder / "future"
        shutil.copy(self.program(), future)
        future.write_bytes(re.sub(rb"(?s)(\xff Go buildinf:.{19}go1\.)\d\d", rb"\g<1>99", future.read_bytes()))
        snapshot = json.loads(self.sonde("stack", "-p", self.start_ready(future, "park", 60).pid, "--json").stdout)
        self.assertEqual(snapshot["tasks"], [])
        self.assertRegex(snapshot["notes"][0], r"goroutines of future \(go1\.99.*does not know that version")

    def test_shares_of_waits(self):
        profile = self.record(self.program(), "naps", 1, options=["--wall"])
        truth = printed_numbers(profile.stdout)
        short, long = (profile.count("main.main", f"main.{name}Nap", "blocked in sleep") for name in ("short", "long"))
        self.assert_near(short / (short + long), truth["short"] / (truth["short"] + truth["long"]), 0.08)
        self.assert_near(profile.count("main.receive", "blocked in chan receive") / profile.count("main.send", "blocked in chan send"), 21, 2)
        waits = json.loads(self.sonde("report", "--waits", "--json", "--all", profile.log).stdout)["waits"]
        self.assertFalse(next(wait for wait in waits if "main.longNap" in wait["callers"])["idle"])
        self.assertTrue(next(wait for wait in waits if "runtime.findRunnable" in wait["stack"] or "runtime.findrunnable" in wait["stack"])["idle"])

    def test_no_stack_is_torn(self):
        log = self.fresh_log()
        self.execute(SONDE, "record", "--wall", "-o", log, "-d", 1, "-p", self.start_ready(self.program(), "churn", 60, 50).pid)
        profile = Profile(self, log, "--thread", "goroutine", "--state", "blocked")
        chains = collections.Counter()
        for frames, count in profile.stacks:
            chains[tuple(frame for frame in frames if frame.endswith(("Inner", "Outer")) or frame == "[incomplete]")] += count
        self.assertEqual(set(chains) - {()}, {("main.redOuter", "main.redInner"), ("main.blueOuter", "main.blueInner")})


if __name__ == "__main__":
    main()
