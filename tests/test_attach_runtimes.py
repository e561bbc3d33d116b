"""Attaching to Node, .NET and Mono that were started with no flags."""

import glob
import os
import pathlib
import re
import signal
import unittest

from support import IS_X86, SONDE, TESTS, Profile, Test, build, main, needs, needs_perf, only_in_matrix, variants, wait_until
from test_runtimes import dotnet_can_deadlock, dotnet_command

PROGRAMS = TESTS / "programs"
needs_x86 = unittest.skipUnless(IS_X86, "only on x86-64 are these read from outside")


class Attached(Test):
    def start_ready(self, *command, **options):
        process = self.start(*command, **options)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def attach(self, process, seconds, *options, **run_options):
        log = self.fresh_log()
        self.sonde("record", "-o", log, *options, "-p", process.pid, "-d", seconds, **run_options)
        self.assertIsNone(process.poll())
        return Profile(self, log)

    def stack(self, process, *options):
        return self.sonde("stack", "-p", process.pid, *options).stdout

    @staticmethod
    def names(profile, pattern):
        return {frame for frames, _ in profile.stacks for frame in frames if re.search(pattern, frame)}


def is_possible(frames):
    """For known_chains.js."""
    paths = [found[1] for frame in frames if (found := re.match(r"chain_(\w+) ", frame))]
    is_cut = frames[0] == "[incomplete]" or "[unknown]" in frames
    if is_cut:
        return all(inner.startswith(outer) and inner != outer for outer, inner in zip(paths, paths[1:]))
    return not paths or (paths == [paths[-1][:i + 1] for i in range(len(paths[-1]))] and any(frame.startswith("drive ") for frame in frames))


@needs("node")
@needs_perf
@needs_x86
class Node(Attached):
    def check_chains(self, *words, seconds=1, most_unknown=0.02):
        process = self.start_ready("node", *(word for word in words if word != "churn"), PROGRAMS / "known_chains.js", *words)
        profile = self.attach(process, seconds, "-F", 4000)
        self.kill(process)
        impossible = [stack for stack in profile.stacks if not is_possible(stack[0])]
        self.assertGreater(profile.count("drive", "chain_a", "chain_ab"), 20)
        # A thousandth, and room for chance.
        self.assertLess(sum(count for _, count in impossible), 0.001 * profile.total + 5, impossible)
        # New code may have no name until the collector's next turn, which a busy machine puts off.
        self.assertLess(profile.count("[unknown]"), most_unknown * profile.total + 100, profile.report[:3000])

    def test_chains_through_closures_that_are_freed_at_once(self):
        for flags in variants([[]], [["--jitless"], ["--no-opt", "--always-sparkplug"]]):
            with self.subTest(flags):
                self.check_chains(*flags)

    def test_code_that_is_moved_and_freed_all_the_time(self):
        self.check_chains("--expose-gc", "--compact-on-every-full-gc", "churn", most_unknown=0.5)

    def test_blocked_and_named_as_when_launched(self):
        script = PROGRAMS / "odd_names.js"
        process = self.start_ready("node", script, 60000)
        wait_until(lambda: "waitHere" in self.stack(process))
        attached = self.attach(process, 0.1, "--wall")
        launched = self.record("node", script, 200, options=["--wall"])

        def path(profile):
            frames = max((stack for stack in profile.stacks if "waitHere" in str(stack[0])), key=lambda stack: stack[1])[0]
            return [frame for frame in frames if re.search(r" \S*(:\d+)+$", frame)]

        self.assertGreater(len(path(attached)), 10)
        # The map of Node 18 has no columns.
        has_columns = re.search(r":\d+:\d+$", path(launched)[-1])
        self.assertEqual([frame if has_columns else frame.rsplit(":", 1)[0] for frame in path(attached)], path(launched))


class Managed:
    """What holds for .NET and Mono."""

    def test_running_and_blocked(self):
        ordinary = self.has_perf(ordinary=True)
        process = self.start_ready(*self.command(), ordinary=ordinary)
        before = self.holdings(process)
        profile = self.attach(process, 0.6, "--wall", ordinary=ordinary)
        hot = [f"Attached{self.colon}{name}" for name in ("Main", "Outer", "Leaf")]
        self.assertGreater(profile.count(self.launcher, *hot), 0.95 * max(profile.count(hot[-1]), 50), profile.report[:3000])
        self.assertGreater(profile.count("WaitHere", self.precompiled), 50, profile.report[:3000])
        self.assertGreater(profile.whole_share(), 0.95, profile.report[:3000])
        self.assertLessEqual(self.spellings, self.names(profile, "Attached"))
        self.assertRegex(self.stack(process), r"(?s)(?=.*WaitHere)(?=.*Attached:+Outer)")
        self.assertEqual(self.holdings(process), before)

    @staticmethod
    def holdings(process):
        """The files about its code that it has open, has mapped or has left in /tmp."""
        links = [os.path.realpath(link) for link in glob.glob(f"/proc/{process.pid}/fd/*")]
        text = " ".join([*links, pathlib.Path(f"/proc/{process.pid}/maps").read_text(), *glob.glob(f"/tmp/*-{process.pid}.*")])
        return sorted(re.findall(r"perf\w*-\d+\.map|jit-\d+\.dump", text))


@needs("dotnet", "mcs")
@needs_perf
@needs_x86
@unittest.skipIf(dotnet_can_deadlock(), "this .NET can deadlock if it names its code")
class DotNet(Managed, Attached):
    launcher, precompiled = "hostfxr_main_startupinfo", "System.Threading.Thread::Sleep(int32)"
    colon, spellings = "::", {"int64 [Attached] Attached::Leaf(int64&,int32[])"}

    @staticmethod
    def command():
        return dotnet_command("Attached.cs")

    def start(self, *command, env=None, **options):
        # A runtime that is killed leaves its sockets behind.
        return super().start(*command, env={"TMPDIR": str(self.folder), **(env or {})}, **options)

    def test_ctrl_c_turns_it_off(self):
        process = self.start_ready(*self.command())
        sonde = self.start(SONDE, "record", "-o", self.fresh_log(), "-p", process.pid)
        wait_until(lambda: self.holdings(process))
        sonde.send_signal(signal.SIGINT)
        self.finish(sonde)
        wait_until(lambda: not self.holdings(process))

    def test_can_be_turned_off(self):
        process = self.start_ready(*self.command())
        self.assertEqual(self.attach(process, 0.1, "--no-runtime-hooks").count("Leaf"), 0)
        self.assertNotIn("Leaf", self.stack(process, "--no-runtime-hooks"))

    def test_users_own_map_stays_on(self):
        process = self.start_ready(*self.command(), env={"DOTNET_PerfMapEnabled": "3"})
        self.addCleanup(lambda: [os.unlink(path) for path in glob.glob(f"/tmp/perf*-{process.pid}.map")])
        before = self.holdings(process)
        self.assertGreater(self.attach(process, 0.2).count("Attached::Leaf"), 0)
        self.assertEqual(self.holdings(process), before)

    def test_process_that_does_not_answer(self):
        process = self.start_ready(*self.command())
        process.send_signal(signal.SIGSTOP)
        self.assertIn("does not answer", " ".join(self.attach(process, 0.3, "--wall").report.split()))
        process.send_signal(signal.SIGCONT)
        wait_until(lambda: "WaitHere" in self.stack(process))
        self.assertEqual(self.holdings(process), [])

    def test_process_that_unloads_assemblies_is_not_asked(self):
        process = self.start_ready(*self.command(), "collectible")
        self.assertIn("may unload assemblies", " ".join(self.attach(process, 0.2).report.split()))

    @only_in_matrix
    def test_without_a_socket(self):
        process = self.start_ready(*self.command(), env={"DOTNET_EnableDiagnostics": "0"})
        self.assertIn("cannot reach its diagnostics socket", " ".join(self.attach(process, 0.2).report.split()))


@needs("dotnet", "mcs")
@needs_perf
@unittest.skipUnless(dotnet_can_deadlock(), "this .NET can name its code safely")
class UnsafeDotNet(Attached):
    def test_is_left_alone(self):
        profile = self.attach(self.start_ready(*DotNet.command(), env={"TMPDIR": str(self.folder)}), 0.2)
        self.assertEqual(profile.count("Leaf"), 0)
        self.assertIn("can deadlock", " ".join(profile.report.split()))


@needs("mono", "mcs")
@needs_perf
@needs_x86
class Mono(Managed, Attached):
    launcher, precompiled = "mono_main", "SleepInternal"
    colon, spellings = ":", {"Attached:Leaf (long&,int[])", "Attached/Waiter`1<long>:WaitHere (System.Collections.Generic.List`1<long>)"}

    @staticmethod
    def command():
        return ["mono", build("Attached.cs")]


if __name__ == "__main__":
    main()
