"""The unwinder against libunwind, frame for frame, on samples of real programs."""

import subprocess
import sys
import unittest

from support import BUILD, IS_X86, TESTS, Test, build, main, needs, printed_numbers

ORACLE = BUILD / "tests/liboracle.so"


@unittest.skipUnless(ORACLE.exists(), "libunwind is not installed")
class Agreement(Test):
    def compare(self, *command, least_share=0.99):
        differences = self.execute(*command, env={"LD_PRELOAD": str(ORACLE)}).stderr
        counts = printed_numbers((self.folder / "oracle.txt").read_text())
        print(counts, end=" ", file=sys.stderr)
        self.assertGreater(counts["moves"], 100)
        self.assertEqual(counts["same"], counts["samples"], differences)
        self.assertEqual(counts["pc_sp_wrong"] + counts["with_link_wrong"], 0, differences[:20000])
        # On x86-64 the return address is on the stack, so `with_link` is the same walk as `pc_sp`.
        self.assertGreaterEqual(counts["with_link_same"], least_share * counts["samples"])
        # On aarch64 a leaf keeps its return address only in the link register. Without that, sonde looks for the
        # caller's frame record, and gives up when a dead record fits as well.
        self.assertGreaterEqual(counts["pc_sp_same"], 0.5 * counts["samples"])

    @needs("sqlite3")
    def test_sqlite(self):
        self.compare("sqlite3", ":memory:", f".read {TESTS}/programs/query.sql")

    def test_python(self):
        self.compare(sys.executable, "-S", "-c", "for i in range(250): sorted(repr({j: [str(j)] * 3 for j in range(2000)}).split())")

    def test_the_c_compiler(self):
        compiler = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
        (self.folder / "many.c").write_text("".join(
            f"int f{i}(int *a, int n) {{ int s = 0; while (n--) s += a[n] * {i} % 7; return s; }}\n" for i in range(400)))
        self.compare(compiler, "-quiet", "-O3", "many.c", least_share=0.9)

    def test_awkward_frames(self):
        self.compare(build("awkward_frames.c", "-O2"), least_share=0.7)
        # At -O0 no callee saves the register that based_on_register needs. Its samples are a quarter on x86-64, and a
        # third on aarch64, where the oracle drops all samples in handlers: the kernel's trampoline has no CFI.
        self.compare(build("awkward_frames.c", "-O0"), least_share=0.7 if IS_X86 else 0.6)


if __name__ == "__main__":
    main()
