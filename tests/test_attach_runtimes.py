"""Attaching to Node, .NET and Mono that were started with no flags."""

import glob
import os
import pathlib
import re
import unittest

from support import IS_X86, TESTS, Profile, Test, build, main, needs, needs_perf, variants, wait_until
from test_runtimes import dotnet_command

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


@needs("mono", "mcs")
@needs_perf
@needs_x86
class Mono(Attached):
    SPELLINGS = {"Attached:Leaf (long&,int[])", "Attached/Waiter`1<long>:WaitHere (System.Collections.Generic.List`1<long>)"}

    def test_running_and_blocked(self):
        ordinary = self.has_perf(ordinary=True)
        process = self.start_ready("mono", build("Attached.cs"), ordinary=ordinary)
        before = self.holdings(process)
        profile = self.attach(process, 0.6, "--wall", ordinary=ordinary)
        hot = [f"Attached:{name}" for name in ("Main", "Outer", "Leaf")]
        self.assertGreater(profile.count("mono_main", *hot), 0.95 * max(profile.count(hot[-1]), 50), profile.report[:3000])
        self.assertGreater(profile.count("WaitHere", "SleepInternal"), 50, profile.report[:3000])
        self.assertGreater(profile.whole_share(), 0.95, profile.report[:3000])
        self.assertLessEqual(self.SPELLINGS, self.names(profile, "Attached"))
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
class DotNet(Attached):
    SPELLINGS = {"int64 [Attached] Attached::Leaf(int64&,int32[])",
                 "void [Attached] Attached+Waiter`1::WaitHere(class [mscorlib]System.Collections.Generic.List`1<!0>)"}

    def start_dotnet(self, *words, **settings):
        # A runtime that is killed leaves its sockets behind.
        return self.start_ready(*dotnet_command(*words), env={"TMPDIR": str(self.folder), **settings})

    def test_running_and_blocked(self):
        process = self.start_dotnet("Attached.cs")
        profile = self.attach(process, 0.6, "--wall")
        hot = [f"Attached::{name}" for name in ("Main", "Outer", "Leaf")]
        self.assertGreater(profile.count("coreclr_execute_assembly", *hot), 0.95 * max(profile.count(hot[-1]), 50), profile.report[:3000])
        self.assertEqual(profile.count(hot[0], hot[0]), 0, "an OSR method and its original are one frame")
        self.assertGreater(profile.count("WaitHere", "System.Threading.Thread::Sleep(int32)"), 50, profile.report[:3000])
        self.assertGreater(profile.whole_share(), 0.95, profile.report[:3000])
        self.assertLessEqual(self.SPELLINGS, self.names(profile, "Attached"))
        self.assertRegex(self.stack(process), r"(?s)(?=.*WaitHere)(?=.*Attached::Outer)")
        self.assertEqual(Mono.holdings(process), [])

    def test_named_as_in_a_jitdump(self):
        dumps = {"DOTNET_PerfMapEnabled": "2", "DOTNET_PerfMapStubGranularity": "2", "DOTNET_PerfMapJitDumpPath": str(self.folder)}
        process = self.start_dotnet("Attached.cs", **dumps)
        self.assertNotEqual(Mono.holdings(process), [])
        self.assertLessEqual(self.SPELLINGS, self.names(self.attach(process, 0.3, "--wall"), "Attached"))
        self.kill(process)
        profile = self.attach(self.start_dotnet("ManyKinds.cs", 60, "churn", **dumps), 1)
        self.assertIn("int32 [A] Made::Run()", self.names(profile, "Made"), "only a jitdump has this name")
        self.assertNotEqual(self.names(profile, r"^\[ManyKinds\] dynamicClass::A \d+$"), set())

    def test_stubs_handlers_and_generic_methods(self):
        command = dotnet_command("ManyKinds.cs", 1)
        ways = {"attached": lambda: self.attach(self.start_dotnet("ManyKinds.cs", 3), 1),
                "agent": lambda: self.record(*command, options=["--no-runtime-hooks"]),
                "ring": lambda: self.record(*command, options=["--engine", "ring"])}
        for way, record in ways.items():
            with self.subTest(way):
                profile = record()
                for path in (("ThroughStubs", "(stub)"), ("ThroughBarrier", "(stub)"), ("InHandler", "InHandler", "Spin"), ("Generic", "Spin")):
                    self.assertGreater(profile.count("coreclr_execute_assembly", "ManyKinds::Main", *path), 10, profile.report[:3000])
                self.assertGreater(profile.whole_share(), 0.97, profile.report[:3000])

    def test_stubs_that_a_jitdump_leaves_out(self):
        profile = self.record(*dotnet_command("ManyKinds.cs", 1))
        self.assertGreater(profile.count("ManyKinds::Main", "ThroughStubs", "(stub)"), 10, profile.report[:3000])
        self.assertGreater(profile.whole_share(), 0.97, profile.report[:3000])

    def test_code_that_is_freed_never_lends_its_name(self):
        profile = self.attach(self.start_dotnet("ManyKinds.cs", 60, "churn"), 3, "-F", 4000)
        for caller, own, other in (("CallsA", "A", "B"), ("CallsB", "B", "A")):
            for name in ("[ManyKinds] dynamicClass::{}", "[{}] (emitted code)", "ManyKinds::Plugin{}"):
                self.assertGreater(profile.count(caller, name.format(own), "Spin"), 10, profile.report[:3000])
                self.assertEqual(profile.count(caller, name.format(other)), 0)


if __name__ == "__main__":
    main()
