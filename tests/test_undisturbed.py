"""The program behaves as if sonde were absent, and is still sampled."""

import os
import pathlib
import re
import shutil
import unittest

from support import IS_X86, PREFIX, SONDE, Profile, Test, build, main, needs, needs_root, printed_numbers, variants

JEMALLOC = next(pathlib.Path("/usr/lib").glob("*/libjemalloc.so.2"), None)


class Scenarios(Test):
    def check_scenarios(self, program, also_by_sigtrap=False):
        names = self.execute(program).stdout.split()
        self.assertGreater(len(names), 6)
        for index, name in enumerate(names):
            with self.subTest(name, profiler=None):
                alone = self.execute(program, name)
            # Insisting on a clock keeps a thread that switches often from being spared.
            settings = [(label, {**setting, "env": {"SONDE_CLOCK": "perf-sigio"}}) for label, setting in self.each_setting()]
            # SIGTRAP is not a default, so it takes turns.
            by_sigtrap = [("by SIGTRAP", {"env": {"SONDE_CLOCK": "perf"}})] * also_by_sigtrap
            for label, setting in settings + (variants([], by_sigtrap) if index % 3 else by_sigtrap):
                with self.subTest(name, profiler=label):
                    profile = self.record(program, name, options=["-F", 4000], **setting)
                    self.assertEqual(profile.stdout, alone.stdout)
                    self.assertEqual([line for line in profile.stderr.splitlines() if not line.startswith("sonde: ")], [])
                    expected = printed_numbers(alone.stdout)["checkpoint"] * 4000
                    # A tick is 16 of these periods at 250 Hz, and 40 at 100 Hz.
                    margin = 0.15 * expected + (20 if self.has_perf(**setting) else 160)
                    self.assert_near(profile.count("checkpoint"), expected, margin)

    def test_signals_are_its_own(self):
        self.check_scenarios(build("own_signals.c", "-Wl,-z,now"), also_by_sigtrap=True)

    def test_descriptors_threads_and_children_are_its_own(self):
        self.check_scenarios(build("own_process.c"))

    def test_no_signal_reaches_it_behind_libcs_back(self):
        self.check_scenarios(build("behind_libc.c", "-Wl,-z,now"))

    @needs("gdb")
    def test_debugger_that_attaches_later(self):
        for label, setting in (("as it is", []), ("with perf_event refused", [build("deny.c"), "errno", "perf_event_open"])):
            with self.subTest(label):
                recorder = self.start(*setting, SONDE, "record", "--", "sh", "-c", f"echo $$; exec {build('busy.c')} 2")
                pid = recorder.stdout.readline().strip()
                self.assertEqual(recorder.stdout.readline(), "started\n")
                debugger = self.execute("gdb", "-nx", "-batch", "-readnever", "-p", pid, "-ex", "continue", status=None)
                if "ptrace:" in debugger.stderr:
                    self.skipTest("attaching a debugger is not allowed here")
                self.assertIn("exited normally", debugger.stdout, debugger.stderr)
                self.finish(recorder)


class IoUring(Test):
    def setUp(self):
        super().setUp()
        if self.execute(build("uring.c"), "workers", status=None, ordinary=True).returncode == 77:
            self.skipTest("io_uring is not allowed here")

    def test_no_wait_ends_early(self):
        for manner in ("libc", "inline", "submit"):
            for without_perf in (False, True):
                with self.subTest(manner, without_perf=without_perf):
                    self.assertEqual(self.record(build("uring.c"), manner, without_perf=without_perf).stdout, "ok\n")

    @unittest.skipUnless(IS_X86, "only there does the agent resume a wait")
    def test_wait_that_a_timeout_entry_ended_is_not_resumed(self):
        self.assertEqual(self.record(build("uring.c"), "batch").stdout, "ok\n")

    def test_wait_can_be_left_by_cancellation_or_a_jump(self):
        for manner in ("cancel", "jump"):
            with self.subTest(manner):
                self.assertGreater(self.record(build("uring.c"), manner, timeout=20).total, 60)

    def test_workers_have_their_time(self):
        for label, setting in [*self.each_setting(), ("wall", {"options": ["--wall"]})]:
            with self.subTest(label):
                profile = self.record(build("uring.c"), "workers", **setting)
                expected = printed_numbers(profile.stdout)["workers"] * 1000
                self.assert_near(Profile(self, profile.log, "--state", "running").count("[io_uring worker]"), expected, 0.1 * expected + 20)


class Builds(Test):
    def check_busy(self, program, **options):
        profile = self.record(program, 0.3, 3, **options)
        self.assertEqual(profile.stdout, "started\nok\n")
        self.assertEqual(profile.stderr.count("\n"), 1, profile.stderr)
        self.assert_near(profile.count("main", "descend", "keep_busy"), 300, 45)

    def test_address_sanitizer(self):
        self.check_busy(build("busy.c", "-fsanitize=address,undefined"))
        self.check_busy(build("busy.c", "-fsanitize=address", "-static-libasan"))
        threads = self.record(build("sleepers.c", "-fsanitize=address"), 20, 0.2, options=["--wall"], env={"ASAN_OPTIONS": "detect_leaks=1"})
        self.assertGreater(threads.share("wait_forever"), 0.8)

    def test_address_sanitizer_with_options_of_its_own(self):
        program = build("busy.c", "-fsanitize=address", "-DOWN_ASAN_OPTIONS")
        self.check_busy(program)
        for options in ("", "ASAN_OPTIONS=verbosity=0"):
            self.assertEqual(self.record("sh", "-c", f"{options} {program} 0.01; true").stdout, "started\nok\n")

    def test_hook_of_dlsym(self):
        hook = build("dlsym_hook.c", "-shared", "-fPIC", "-DHOOK")
        self.assertEqual(self.record(build("dlsym_hook.c"), env={"LD_PRELOAD": str(hook)}).stdout, "hooked\n")
        self.assertEqual(self.record(build("dlsym_hook.c", "-Wl,--no-as-needed", hook)).stdout, "hooked\n")

    def test_gprof_build(self):
        self.check_busy(build("busy.c", "-pg"))
        self.assertTrue((self.folder / "gmon.out").exists())

    def test_fixed_address_executable(self):
        self.check_busy(build("busy.c", "-no-pie", "-fno-pie"))

    @unittest.skipUnless(JEMALLOC, "jemalloc is not installed")
    def test_another_allocator(self):
        self.check_busy(build("busy.c"), env={"LD_PRELOAD": str(JEMALLOC)})
        threads = self.record(build("sleepers.c"), 20, 0.1, env={"LD_PRELOAD": str(JEMALLOC), "MALLOC_CONF": "background_thread:true"})
        self.assertGreater(threads.share("keep_busy"), 0.7)

    def test_sonde_under_a_filter_that_kills(self):
        self.execute(build("deny.c"), "kill", "perf_event_open", SONDE, "record", "--", build("busy.c"), 0.2)
        self.assertIn("a seccomp filter forbids perf_event_open", Profile(self, "profile.sonde").report)

    @needs("strace")
    def test_one_child_tries_a_filter_that_kills_for_nothing(self):
        self.execute("strace", "-o", "calls", "-f", "-e", "trace=clone", build("deny.c"), "errno", "clock_getres", SONDE, "record", "--wall", "--", "sleep", 0.1)
        self.assertEqual(len(re.findall(r"clone\(child_stack=NULL, flags=0\b", (self.folder / "calls").read_text())), 1)


class Surroundings(Test):
    def test_environment_gains_two_variables_only(self):
        def names(output):
            return {entry.split("=")[0] for entry in output.split("\0")}

        added = names(self.record("env", "-0").stdout) - names(self.execute("env", "-0").stdout)
        self.assertEqual(added, {"LD_PRELOAD", "SONDE_AGENT"} - set(os.environ))
        self.assertEqual(self.record("env", "-i", "env").stdout, "")

    def test_inherited_state_is_passed_on(self):
        setup = "trap '' INT CHLD; ulimit -Sn 77; umask 27; exec 7</dev/null <&-; exec \"$@\""
        show = ["env", "-i", "/bin/sh", "-c", "ulimit -Sn; umask; pwd; ls /proc/$$/fd; exec grep ^Sig[BI] /proc/self/status"]
        alone = self.execute("bash", "-c", setup, "-", *show)
        self.assertEqual(self.execute("bash", "-c", setup, "-", SONDE, "record", "--", *show).stdout, alone.stdout)

    def test_reader_sees_the_program_close_its_output(self):
        process = self.start(SONDE, "record", "--", "sh", "-c", "echo early; exec >&-; exec sleep 100")
        self.assertEqual(process.stdout.read(), "early\n")
        self.assertIsNone(process.poll())

    @needs_root
    @needs("setpriv")
    def test_user_who_cannot_read_the_agent_hears_nothing_of_it(self):
        private = self.folder / "private"
        shutil.copytree(PREFIX, private)
        private.chmod(0o700)
        result = self.execute(private / "bin/sonde", "record", "--", "setpriv", "--reuid=65534", "--", "sh", "-c", "/bin/true; /bin/true")
        self.assertNotIn("ld.so", result.stderr)
        self.assertIn("cannot read sonde's lib folder", Profile(self, "profile.sonde").report)


if __name__ == "__main__":
    main()
