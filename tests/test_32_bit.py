"""32-bit x86 programs, which the ring engine samples."""

import functools
import subprocess
import unittest

from support import BUILD, IS_X86, SONDE, Profile, Test, build, main, needs_perf, printed_numbers, variants

# Without gcc-multilib, the kernel's headers are only in the 64-bit folder.
M32 = ("-m32", "-idirafter", "/usr/include/x86_64-linux-gnu")
WITHOUT_CFI = ("-g0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer")


@functools.lru_cache(maxsize=None)
def obstacle():
    if not IS_X86:
        return "this is not x86-64"
    try:
        subprocess.run([build("five_parts.cc", *M32), "0"], check=True, stdout=subprocess.DEVNULL)
    except subprocess.CalledProcessError as error:
        if error.cmd[0] != "g++":
            raise
        return "the 32-bit C and C++ libraries are not installed"
    except OSError:
        return "this kernel does not run 32-bit programs"
    return None


def five_parts(*flags):
    return build("five_parts.cc", *M32, *flags)


@needs_perf
@unittest.skipIf(obstacle(), obstacle())
class Sampling(Test):
    def assert_parts(self, profile):
        """Each has a fifth of the time."""
        for part in (("in_thread", "shapes::Square<int>::grow(int)", "burn", "spin"),
                     ("_start", "main", "raises", "__kernel_vsyscall", "__kernel_sigreturn", "plain_handler"),
                     ("_start", "main", "raises", "__kernel_vsyscall", "__kernel_rt_sigreturn", "handler_with_context"),
                     ("_start", "main", "reads_clock", "clock_gettime"),
                     ("_start", "main", "calls_stubs")):
            self.assertGreater(profile.share(*part), 0.05, (part, profile.stacks))
        self.assertGreater(profile.whole_share(), 0.95, profile.stacks)

    def test_launched(self):
        for flags in variants([("-static",)], [(), ("-fno-omit-frame-pointer",), ("-no-pie", "-fno-pie")]):
            profile = self.record(five_parts(*flags), 0.1)
            self.assert_parts(profile)
            self.assertRegex(self.sonde("report", profile.log, "--lines").stdout, r"work.h:\d+ +spin")

    def test_started_by_a_64_bit_parent(self):
        self.assert_parts(self.record("sh", "-c", f"{five_parts()} 0.1; true"))

    def test_attached(self):
        self.need_perf_as(ordinary=True)
        target, log = self.start(five_parts(), 0.01, "again", ordinary=True), self.fresh_log()
        self.assertEqual(target.stdout.readline(), "ready\n")
        self.sonde("record", "-o", log, "-p", target.pid, "-d", 1, ordinary=True)
        self.assert_parts(Profile(self, log))

    def test_waits(self):
        profile = self.record(five_parts(), 0.15, "waits", options=["--wall"])
        for wait in (r"clock_nanosleep(_time64)?: timer", r"p?poll(_time64)?: pipe", r"recv(from)?: socket",
                     r"(_newselect|pselect6|pselect6_time64): socket", r"wait(4|pid): child"):
            stacks = [";".join(frames) for frames, count in profile.stacks if count > 15]
            self.assertRegex("\n".join(stacks), rf"(?m)^_start;.*;main;waits\(\);.*\[blocked in {wait}\]$")


@unittest.skipIf(obstacle(), obstacle())
class EveryInstruction(Test):
    def check(self, *flags, least_whole):
        result = self.execute(BUILD / "tests/step_i386", build("each_frame.c", *M32, *flags), status=None)
        if result.returncode == 77:
            self.skipTest("ptrace is not allowed here")
        self.assertEqual(result.returncode, 0, result.stderr[-2000:])
        counts = printed_numbers(result.stdout)
        self.assertEqual(counts["wrong"], 0, result.stderr[:20000])
        self.assertGreater(counts["steps"], 2000)
        self.assertGreater(counts["whole"], least_whole * counts["steps"], result.stderr[:20000])

    def test_with_cfi(self):
        for flags in variants([("-static",)], [(), ("-static", "-O0")]):
            self.check(*flags, least_whole=0.999)

    def test_without_cfi(self):
        for flags in variants([()], [("-fomit-frame-pointer",), ("-s",)]):
            self.check("-static", *WITHOUT_CFI, *flags, least_whole=0.97)


if __name__ == "__main__":
    main()
