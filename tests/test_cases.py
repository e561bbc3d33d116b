"""The programs in tests/cases, which break other profilers. Each states its build and its right result."""

import os
import re

from support import CASES, IS_MATRIX, IS_ROOT, SONDE, TESTS, Profile, Test, build, build_case, main, needs_mono, variants

RUNS = int(os.environ.get("SONDE_CASE_RUNS", 1))


def options_of(source):
    return ["--wall"] if "// mode: wall" in source.read_text() else []


class CaseTest(Test):
    def check(self, profile, source):
        self.assertEqual(profile.stdout, "ok\n")
        for name, least in re.findall(r"^// expect: (\S+) (\S+)$", source.read_text(), re.M):
            self.assertGreaterEqual(profile.share(name), float(least), f"{name}\n{profile.report}")
        self.assertGreater(profile.whole_share(), 0.97, profile.report)


class Cases(CaseTest):
    def run_case(self, source):
        command, options = build_case(source), options_of(source)
        users = [False, True] if IS_ROOT and (IS_MATRIX or RUNS > 1) else [True]
        for run in range(RUNS):
            # Many runs take turns at being each user.
            for ordinary in users if RUNS == 1 else [users[run % len(users)]]:
                with self.subTest(run=run, ordinary=ordinary):
                    self.check(self.record(*command, options=options, ordinary=ordinary), source)
        with self.subTest("with perf_event refused"):
            self.check(self.record(*command, options=options, without_perf=True), source)
        for interval in variants(["64K"] * (source.stem in ("loader_lock", "small_stacks")), ["512K", "1K"]):
            with self.subTest("with --heap", interval=interval):
                self.check(self.record(*command, options=[*options, "--heap-interval", interval], ordinary=True), source)
        if source.suffix == ".cs":
            with self.subTest("by the module"):
                self.check(self.record_mono("sample=1000", command[-1], ordinary=True), source)

    def test_coroutines_with_process_vm_readv_refused(self):
        source = TESTS / "cases/small_stacks.c"
        self.check(self.record(build("deny.c"), "errno", "process_vm_readv", *build_case(source)), source)
        result = self.execute(build("deny.c"), "kill", "process_vm_readv", SONDE, "record", "--heap", "--", *build_case(source))
        profile = Profile(self, "profile.sonde")
        profile.stdout = result.stdout
        self.check(profile, source)


def add_case(source):
    def test(self):
        self.run_case(source)

    setattr(Cases, f"test_{source.stem}", needs_mono(test) if source.suffix == ".cs" else test)


for case in CASES:
    add_case(case)

if __name__ == "__main__":
    main()
