"""Perf maps and jitdumps of a JIT that sonde knows nothing of."""

import os
import pathlib
import time

from support import NOBODY, SONDE, Profile, Test, build, main, needs, needs_perf, needs_root, printed_numbers, variants


class JitFiles(Test):
    def map_of(self, pid):
        path = pathlib.Path(f"/tmp/perf-{int(pid)}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        return path

    def assert_turns(self, profile):
        first, second = (profile.count("_start", "main", "run", "toy_caller", name) for name in ("toy_first", "toy_second"))
        self.assertGreater(first + second, 0.93 * profile.total, profile.report)
        self.assert_near(first / (first + second), 0.75, 0.04)
        self.assertIn("skipped 3 junk lines or records", profile.report)

    def test_reused_address_has_the_name_of_its_time(self):
        for kind in ("map", "dump", "late-dump"):
            for engine in ["agent", "auto"] if kind == "dump" else variants(["agent"], ["auto"]):
                with self.subTest(kind, engine=engine):
                    if engine == "auto":
                        self.need_perf_as()
                    program = build("toy_jit.c") if engine == "agent" else build("toy_jit.c", "-static")
                    profile = self.record(program, kind, 1.2)
                    path = self.map_of(printed_numbers(profile.stdout)["pid"])
                    self.assertEqual(path.exists(), kind == "map", "the user's own file must stay")
                    self.assert_turns(profile)
                    self.assertNotIn("\x1b", profile.report)
        self.assertRegex(self.sonde("report", "--lines", profile.log).stdout, r"toy.source:3  toy_first\n.*toy.source:5  toy_second")

    def test_samples_wait_for_a_map_that_lags(self):
        profile = self.record(build("toy_jit.c"), "late-map", 2)
        self.map_of(printed_numbers(profile.stdout)["pid"])
        self.assertGreater(profile.share("main", "toy_caller", "toy_first"), 0.93, profile.report)

    def test_long_wait_gets_its_stack_once_its_code_is_named(self):
        profile = self.record(build("toy_jit.c"), "late-wait", 1.5, options=["--wall"])
        self.map_of(printed_numbers(profile.stdout)["pid"])
        self.assertGreater(profile.count("main", "toy_caller", "long_wait", "blocked"), 750, profile.report)

    def attach(self, target, pid):
        log = self.fresh_log()
        recorder = self.start(SONDE, "record", "-o", log, "-p", pid)
        self.assertIn("Ctrl-C", recorder.stderr.readline())
        target.stdin.close()
        self.finish(recorder)
        return Profile(self, log)

    def start_toy(self, *command):
        target = self.start(*command, stdin=-1)
        self.assertEqual(target.stdout.readline(), "ready\n")
        return target

    @needs_perf
    def test_attaching(self):
        for kind in ("map", "dump"):
            target = self.start_toy(build("toy_jit.c"), kind, 1.2)
            self.map_of(target.pid)
            self.assert_turns(self.attach(target, target.pid))

    @needs_perf
    @needs_root
    @needs("unshare", "mount")
    def test_map_in_other_namespaces(self):
        if self.execute("unshare", "--mount", "--pid", "--fork", "true", status=None).returncode:
            self.skipTest("namespaces cannot be made here")
        script = f"exec 3<{build('toy_jit.c')}; mount -t tmpfs none /tmp && exec /dev/fd/3 map 1.2"
        outer = self.start_toy("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script)
        self.assert_turns(self.attach(outer, int(pathlib.Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())))

    @needs_perf
    def test_map_that_is_not_the_processes_own_is_not_read(self):
        def make_stale(path):
            os.utime(path, (time.time() - 60,) * 2)

        def give_away(path):
            os.chown(path, NOBODY, NOBODY)

        for spoil in (make_stale, *[give_away] * (os.geteuid() == 0)):
            target = self.start_toy(build("toy_jit.c"), "map", 0.3, "elsewhere")
            path = self.map_of(target.pid)
            path.write_text(f"{(self.folder / 'elsewhere').read_text().splitlines()[-1].split()[0]} 1000 impostor\n")
            spoil(path)
            profile = self.attach(target, target.pid)
            self.assertEqual(profile.count("impostor"), 0)
            self.assertGreater(profile.share("[unknown]"), 0.9)
            self.assertIn("code that no runtime named", profile.report)


if __name__ == "__main__":
    main()
