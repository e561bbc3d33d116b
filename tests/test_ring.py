"""The ring engine: attaching, static and Go programs, kernel frames, deep stacks and other namespaces."""

import os
import pathlib
import re
import shutil
import signal

from support import (IS_ROOT, IS_X86, SONDE, Profile, Test, build, main, needs, needs_kernel_events, needs_perf, needs_root,
                     printed_numbers, variants, wait_until)


def read_proc(pid, name):
    return pathlib.Path(f"/proc/{pid}/{name}").read_text()


class Attaching(Test):
    def start_target(self, *command, **options):
        target = self.start(*command, stdin=-1, **options)
        self.assertEqual(target.stdout.readline(), "ready\n")
        return target

    def attach(self, pid, *options, seconds=1, wrapper=(), **run_options):
        self.need_perf_as(**run_options)
        log = self.fresh_log()
        self.execute(*wrapper, SONDE, "record", "-o", log, "-p", pid, "-d", seconds, *options, **run_options)
        return Profile(self, log)

    def profile_of(self, *arguments, flags=("-static",), options=(), seconds=1, **run_options):
        target = self.start_target(build("attached.c", *flags), *arguments, **run_options)
        profile = self.attach(target.pid, *options, seconds=seconds, **run_options)
        self.assertEqual(printed_numbers(self.finish(target).stdout), {"interruptions": 0})
        return profile


@needs_perf
class Attach(Attaching):
    def test_says_when_yama_hides_the_waits(self):
        target, log = self.start("sleep", 60), self.fresh_log()
        result = self.sonde("record", "--wall", "-o", log, "-p", target.pid, "-d", 0.1, env=self.mock_kernel(ptrace_scope=1))
        cause = "kernel.yama.ptrace_scope is 1, so sonde may read only processes that it started"
        self.assertIn(f"the waits of {target.pid} will have no stacks: {cause}", result.stderr)
        self.assertIn(f"some waits have no stack: {cause}", Profile(self, log).report)

    def test_present_and_future_threads(self):
        for ordinary in (False, True):
            profile = self.profile_of("threads", flags=(), ordinary=ordinary)
            self.assertGreater(profile.count("main", "early_thread"), 300, profile.report)
            self.assertGreater(profile.count("late_thread"), 100, profile.report)
            self.assertGreater(profile.whole_share(), 0.99)
            # Starting and ending the threads is time in the kernel, which an ordinary user cannot sample.
            least = 80 if "user time only" in profile.report else 90
            self.assertTrue(least <= profile.number("used (#%)") <= 110, profile.report)

    def test_wall_clock(self):
        profile = self.profile_of("threads", options=["--wall"])
        self.assert_near(profile.count("waits_for_end", "[blocked in read: pipe]"), 1000, 150, profile.report)
        self.assert_near(profile.count("main", "early_thread"), 1000, 150, profile.report)
        self.assert_near(profile.count("starts_threads"), 1000, 150, profile.report)
        self.assertGreater(profile.count("starts_threads", "poll"), 150)

    def test_leaves_the_process_as_it_was(self):
        target = self.start_target(build("attached.c"), "deep", 100, 2000)

        def state():
            status = re.findall(r"^(?:Sig[^Q]|Thr|Trac).*", read_proc(target.pid, "status"), re.M)
            return status, read_proc(target.pid, "maps"), os.listdir(f"/proc/{target.pid}/fd")

        self.attach(target.pid, seconds=0.1)
        before = state()
        self.attach(target.pid, "--wall", seconds=0.3)
        self.assertEqual(state(), before)
        self.assertEqual(printed_numbers(self.finish(target).stdout), {"interruptions": 0})

    def test_ends_on_a_signal_or_with_the_process(self):
        for ending in (signal.SIGINT, signal.SIGTERM, None):
            target, log = self.start_target(build("attached.c"), "threads"), self.fresh_log()
            recorder = self.start(SONDE, "record", "-o", log, "-p", target.pid)
            self.assertIn("Ctrl-C", recorder.stderr.readline())
            if ending:
                recorder.send_signal(ending)
            else:
                target.stdin.close()
            self.finish(recorder)
            self.assertNotIn("Warning", Profile(self, log).report)
            self.kill(target)

    def test_static_program_200_frames_deep(self):
        for frame_size in (100, 1000):
            for ordinary in variants([frame_size == 1000], [frame_size != 1000]):
                profile = self.profile_of("deep", 200, frame_size, seconds=2, ordinary=ordinary)
                self.assertGreater(profile.count("_start", "main", *["descend"] * 200, "early_thread"), 0.98 * profile.total, profile.report)

    def test_frames_with_pages_that_were_never_touched(self):
        for frames, frame_size in ((1, 40000), (5, 10000), (20, 20000)):
            for ordinary in variants([True], [False]):
                profile = self.profile_of("deep", frames, frame_size, flags=("-static", "-fno-stack-clash-protection"), ordinary=ordinary)
                self.assertGreater(profile.share("_start", "main", *["descend"] * frames, "early_thread"), 0.7, profile.report)

    def test_deep_stack_never_gets_another_calls_callers(self):
        for microseconds in (300, 7000, 300000):
            profile = self.profile_of("two_callers", microseconds)
            self.assertEqual(profile.count("caller_a", "leaf_of_b") + profile.count("caller_b", "leaf_of_a"), 0)
            self.assertGreater(profile.share("[incomplete]", "descend") + profile.share("main", "descend"), 0.98)
        if not IS_X86:
            self.skipTest("the ring engine recovers deep stacks on x86-64 only")
        self.assertGreater(profile.whole_share(), 0.7, profile.report)

    def test_main_thread_has_exited(self):
        target = self.start_target(build("attached.c"), "orphans")
        wait_until(lambda: "zombie" in read_proc(target.pid, "status"))
        profile = self.attach(target.pid, "--wall", seconds=0.5)
        self.assertGreater(profile.share("early_thread") + profile.share("waits_for_end"), 0.97, profile.report)
        self.assertIn("attached orphans", profile.report)

    def test_file_is_gone(self):
        program = shutil.copy(build("attached.c"), self.folder)
        target = self.start_target(program, "threads", ordinary=True)
        os.unlink(program)
        self.assertGreater(self.attach(target.pid, seconds=0.3, ordinary=True).count("main", "early_thread"), 50)

    @needs_root
    @needs("unshare", "mount")
    def test_other_mount_and_pid_namespace(self):
        (self.folder / "inside").mkdir()
        shutil.copy(build("busy.c"), self.folder / "inside/program")
        script = f"mount -t tmpfs none inside && cp {build('attached.c')} inside/program && exec inside/program threads"
        if self.execute("unshare", "--mount", "--pid", "--fork", "true", status=None).returncode:
            self.skipTest("namespaces cannot be made here")
        outer = self.start_target("unshare", "--mount", "--pid", "--fork", "sh", "-c", script)
        pid = int(read_proc(outer.pid, f"task/{outer.pid}/children"))
        profile = self.attach(pid, "--wall", seconds=0.5)
        self.assertGreater(profile.count("main", "early_thread"), 300, profile.report)
        self.assertGreater(profile.count("waits_for_end", "read"), 300)
        self.assertGreater(profile.count("late_thread"), 20)

    def test_refusals_lose_no_log(self):
        (self.folder / "profile.sonde").write_text("older")
        target = self.start_target(build("attached.c"), "threads")
        thread = max(map(int, os.listdir(f"/proc/{target.pid}/task")), key=lambda tid: tid != target.pid)
        cases = [([0x7fffffff], "no process", {}), ([thread], f"-p {target.pid}", {}), ([target.pid, "--engine", "agent"], "running process", {})]
        cases += [([target.pid, "-o", "other"], "another user's", {"ordinary": True})] * IS_ROOT
        for arguments, words, options in cases:
            self.need_perf_as(**options)
            self.assertIn(words, self.sonde("record", "-p", *arguments, status=125, **options).stderr)
            self.assertEqual([path.read_text() for path in self.folder.iterdir()], ["older"])


class WithoutPerf(Attaching):
    def test_waits_can_still_be_seen(self):
        target, wrapper = self.start_target(build("attached.c"), "threads"), [build("deny.c"), "errno", "perf_event_open"]
        profile = self.attach(target.pid, "--wall", wrapper=wrapper)
        self.assertGreater(profile.count("waits_for_end", "read"), 800)
        self.assertIn("time on the CPU has no stacks", profile.report)
        refused = self.execute(*wrapper, SONDE, "record", "-p", target.pid, status=125)
        self.assertIn("refuses perf_event_open", refused.stderr)


@needs_perf
class Launch(Test):
    def test_static_program(self):
        profile = self.record(build("busy.c", "-static"), 0.5, 20)
        self.assertIn("ring, since it is statically linked", profile.report)
        self.assertGreater(profile.share("_start", "main"), 0.98)
        self.assert_near(profile.total, 500, 50)

    def test_static_child_of_a_dynamic_program(self):
        profile = self.record("sh", "-c", f"{build('busy.c', '-static')} 0.5; {build('busy.c')} 0.2; exec {build('busy.c', '-static')} 0.3")
        self.assertIn("the ring engine sampled busy", profile.report)
        self.assertNotIn("Missing", profile.report)
        self.assert_near(profile.count("_start", "main"), 1000, 120, profile.report)

    def test_dynamic_child_of_a_static_one_is_sampled_once(self):
        static = build("deny.c", "-static")
        profile = self.record("sh", "-c", f"{static} errno timer_create {build('busy.c')} 0.5")
        self.assert_near(profile.total, 500, 60, profile.report)

    def test_process_tree_and_libraries(self):
        profile = self.record("sh", "-c", f"{build('busy.c')} 0.3 & ({build('busy.c')} 0.2; true); wait", options=["--engine", "ring"])
        self.assert_near(profile.count("__libc_start_main", "main"), 500, 60, profile.report)

    @needs("go")
    def test_go(self):
        for flags in variants([(), ("-ldflags=-s -w -linkmode=external",)], [("-ldflags=-s -w",), ("-buildmode=pie",), ("-buildmode=pie", "-ldflags=-linkmode=external")]):
            profile = self.record(build("shares.go", *flags))
            self.assertIn("ring, since it is a Go program", profile.report)
            three, one = profile.count("main.worker", "main.threeQuarters"), profile.count("main.worker", "main.oneQuarter")
            self.assert_near(three / (three + one), 0.75, 0.05)
            self.assertGreater(profile.share("runtime.goexit"), 0.93, profile.report)

    @needs_kernel_events
    def test_kernel_frames(self):
        profile = self.record("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=8000", options=["--engine", "ring"])
        self.assertGreater(profile.share("read", "vfs_read") + profile.share("read", "[kernel]"), 0.7, profile.report)

    def test_frame_limit(self):
        profile = self.record(build("busy.c", "-static"), 0.2, 50, options=["--max-frames", 10])
        self.assertGreater(profile.share("[truncated]"), 0.95)
        self.assertLessEqual(max(len(frames) for frames, _ in profile.stacks), 11)

    def test_lost_records_are_counted(self):
        profile = self.record("sh", "-c", f"kill -STOP $PPID; {build('busy.c')} 0.5; kill -CONT $PPID; {build('busy.c')} 0.1",
                              options=["--engine", "ring", "-F", 4000])
        self.assertGreater(profile.number("; # dropped because"), 1000, profile.report)
        self.assertIn("dropped", profile.stderr)


if __name__ == "__main__":
    main()
