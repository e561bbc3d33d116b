"""The programs in tests/cases, which break other profilers. Each states its build and its right result."""

import os
import re
import subprocess

from support import IS_MATRIX, IS_ROOT, TESTS, Test, main, needs_mono

RUNS = int(os.environ.get("SONDE_CASE_RUNS", 1))


class Cases(Test):
    def check(self, profile, text):
        self.assertEqual(profile.stdout, "ok\n")
        for name, least in re.findall(r"^// expect: (\S+) (\S+)$", text, re.M):
            self.assertGreaterEqual(profile.share(name), float(least), name)
        self.assertGreater(profile.whole_share(), 0.97)

    def run_case(self, source):
        text = source.read_text()
        is_managed = source.suffix == ".cs"
        program = self.folder / (source.stem + ".exe" * is_managed)
        subprocess.run(text.splitlines()[0].removeprefix("// build: "), shell=True, check=True, timeout=120,
                       env={**os.environ, "SRC": str(source), "OUT": str(program)})
        options = ["--wall"] if "// mode: wall" in text else []
        users = [False, True] if IS_ROOT and (IS_MATRIX or RUNS > 1) else [True]
        for run in range(RUNS):
            # Many runs take turns at being each user.
            for ordinary in users if RUNS == 1 else [users[run % len(users)]]:
                with self.subTest(run=run, ordinary=ordinary):
                    self.check(self.record(*["mono"] * is_managed, program, options=options, ordinary=ordinary), text)
        with self.subTest("with perf_event refused"):
            self.check(self.record(*["mono"] * is_managed, program, options=options, without_perf=True), text)
        if is_managed:
            with self.subTest("by the module"):
                self.check(self.record_mono("sample=1000", program, ordinary=True), text)


def add_case(source):
    def test(self):
        self.run_case(source)

    setattr(Cases, f"test_{source.stem}", needs_mono(test) if source.suffix == ".cs" else test)


for case in sorted((TESTS / "cases").glob("[!.]*.c*")):
    add_case(case)

if __name__ == "__main__":
    main()
