"""Whole stacks through each runtime, with no flags from the user."""

import glob
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import unittest

from support import BUILD, IS_X86, PREFIX, TESTS, Profile, Test, build, main, needs, needs_mono, needs_perf, only_in_matrix

PROGRAMS = TESTS / "programs"


def litter():
    return {*glob.glob("/tmp/perf*-*.map"), *glob.glob("/tmp/jit-*.dump")}


class Runtime:
    """What holds for each. `path` is the hot path from the launcher on, and `wait` the function that sleeps."""

    def run_recorded(self, command, **options):
        before = litter()
        # A shell starts it, so sonde cannot go by the command.
        profile = self.record("sh", "-c", '"$@"; exit $?', "sh", *command, **options)
        self.assertEqual(litter() - before, set())
        self.assertEqual({path.suffix for path in self.folder.iterdir()} - {".sonde"}, set())
        return profile

    def busiest_thread(self, profile):
        by_thread = Profile(self, profile.log, "--threads")
        thread = max(by_thread.stacks, key=lambda stack: stack[1])[0][0]
        by_thread.stacks = [stack for stack in by_thread.stacks if stack[0][0] == thread]
        by_thread.total = sum(count for _, count in by_thread.stacks)
        return by_thread

    def test_hot_path_under_its_launcher(self):
        profile = self.run_recorded(self.command(4))
        self.assertGreater(self.busiest_thread(profile).share(*self.path), 0.9, profile.report)
        self.assertGreater(profile.whole_share(), 0.98, profile.report)
        self.assertEqual(profile.stdout, self.execute(*self.command(0)).stdout)

    def test_wall_clock_without_perf_event(self):
        profile = self.run_recorded(self.command(0.3), options=["--wall"], without_perf=True)
        self.assert_near(profile.count(*self.path[:-2], self.wait, "blocked"), 300, 60, profile.report)

    def test_can_be_turned_off(self):
        profile = self.run_recorded(self.command(0.3), options=["--no-runtime-hooks"])
        self.assertEqual(profile.count(self.path[-1]), 0)
        self.assertNotIn("Picked up", profile.stderr)


@needs("node")
class Node(Runtime, Test):
    path, wait = ("_start", "__libc_start_main", "outer", "middle", "leaf"), "waitAWhile"

    def command(self, seconds, *flags):
        return ["node", *flags, PROGRAMS / "hot_path.js", seconds]

    def test_can_be_turned_off(self):
        profile = self.run_recorded(self.command(0.3), options=["--no-runtime-hooks"])
        self.assertEqual(profile.count(*self.path) > 0, IS_X86, "only there are its frames read from outside")

    def test_tiers_are_merged_and_own_options_kept(self):
        for flag in ("--max-old-space-size=500", "--no-opt", "--always-sparkplug"):
            profile = self.run_recorded(self.command(1, flag), env={"NODE_OPTIONS": "--no-warnings"})
            self.assertEqual(profile.stdout, f"options --no-warnings [ '{flag}' ]\n")
            self.assertEqual(len({frame for frames, _ in profile.stacks for frame in frames if re.search(r"leaf /", frame)}), 1)
            self.assertGreater(profile.count(*self.path), 0.97 * profile.count("leaf"))
            self.assertGreater(profile.count(*self.path), 0.5 * profile.total)

    def test_scripts_own_arguments_are_not_taken_for_nodes(self):
        self.assertGreater(self.run_recorded([*self.command(0.5), "--log-level=info", "--perf-test"]).count(*self.path), 100)

    def test_snapshot_still_loads(self):
        (self.folder / "empty.js").write_text("")
        self.execute("node", "--snapshot-blob", "blob", "--build-snapshot", "empty.js")
        self.assertIn("snapshots", self.record("node", "--snapshot-blob", "blob", "empty.js").report)

    @only_in_matrix
    def test_single_executable(self):
        postject, fuse = BUILD / "node/node_modules/.bin/postject", "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2"
        node = pathlib.Path(shutil.which("node"))
        if not postject.exists() or fuse.encode() not in node.read_bytes():
            self.skipTest("it needs npm's postject, and a Node that is one executable")
        main = 'const run = () => console.log("ok"), snapshot = require("v8").startupSnapshot;'
        (self.folder / "main.js").write_text(main + "snapshot.isBuildingSnapshot() ? snapshot.setDeserializeMainFunction(run) : run()")
        (self.folder / "sea.json").write_text(json.dumps({"main": "main.js", "output": "blob", "useSnapshot": True, "disableExperimentalSEAWarning": True}))
        self.execute("node", "--experimental-sea-config", "sea.json")
        self.execute(postject, shutil.copy(node, self.folder / "single"), "NODE_SEA_BLOB", "blob", "--sentinel-fuse", fuse, timeout=200)
        self.assertEqual(self.record("./single").stdout, "ok\n")

    @needs_perf
    def test_under_a_static_launcher(self):
        profile = self.record(build("deny.c", "-static"), "errno", "timer_create", *self.command(1))
        self.assertGreater(profile.share(*self.path), 0.5, profile.report)
        self.assert_near(profile.number("used (#%)"), 100, 10)

    @needs_perf
    def test_under_a_static_launcher_when_the_collector_is_late(self):
        script = 'kill -STOP $PPID; (sleep 0.6; kill -CONT $PPID) & exec "$@"'
        profile = self.record(build("deny.c", "-static"), "errno", "timer_create", "sh", "-c", script, "sh", *self.command(2))
        self.assertGreater(profile.share(*self.path), 0.5, profile.report)
        self.assertLess(profile.number("used (#%)"), 110, profile.report)

    def test_own_jitdump_gives_lines_and_stays(self):
        profile = self.record(*self.command(1, "--perf-prof"))
        self.assertRegex(self.sonde("report", "--lines", profile.log).stdout, r"Line\n.*hot_path.js:4  leaf")
        self.assertTrue(list(self.folder.glob("jit-*.dump")))


@needs("java", "javac")
@unittest.skipUnless((PREFIX / "lib/libsonde-jvm.so").exists(), "the JVM's hook was not built")
class Java(Runtime, Test):
    path, wait = ("start_thread", "JavaMain", "HotPath.main", "HotPath.outer", "HotPath.middle", "HotPath.leaf"), "waitAWhile"

    def command(self, seconds, *flags):
        return ["java", *flags, "-cp", build("HotPath.java"), "HotPath", seconds]

    def test_can_be_turned_off(self):
        profile = self.run_recorded(self.command(0.3), options=["--no-runtime-hooks"])
        self.assertEqual(profile.count(*self.path[:3]) > 0, IS_X86, "only there are its frames read from outside")
        self.assertNotIn("Picked up", profile.stderr)

    def test_method_ids_of_jdk_26_are_not_read(self):
        include = pathlib.Path(shutil.which("javac")).resolve().parents[1] / "include"
        profile = self.record(build("future_jvm.c", f"-I{include}", f"-I{include}/linux"), PREFIX / "lib/libsonde-jvm.so")
        self.assertEqual(profile.stdout, "ok\n")
        self.assertIn("JDK 26", profile.report)

    def test_inlined_and_interpreted_methods(self):
        for flag in ("-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"):
            profile = self.run_recorded(self.command(1, flag), env={"JAVA_TOOL_OPTIONS": "-Down=kept"})
            self.assertEqual(profile.stdout, "options -Down=kept kept\n")
            self.assertGreater(profile.count(*self.path), 0.97 * profile.count("HotPath.leaf"))
            self.assertGreater(profile.count(*self.path), 0.5 * profile.total)
        self.assertRegex(self.sonde("report", "--lines", profile.log).stdout, r"Line\n.*HotPath.java:6  HotPath.leaf")


class Python(Runtime, Test):
    path, wait = ("_start", "Py_RunMain", "py::outer", "py::middle", "py::leaf"), "py::wait_a_while"

    def command(self, seconds, *words):
        return [sys.executable, PROGRAMS / "hot_path.py", seconds, *words]

    def test_can_be_turned_off(self):
        """There is no hook to turn off."""
        self.assertGreater(self.run_recorded(self.command(0.3), options=["--no-runtime-hooks"]).count(*self.path), 50)

    def test_forked_child(self):
        profile = self.run_recorded(self.command(1, "fork"))
        self.assertGreater(profile.count(*self.path), 0.97 * profile.count("py::leaf"))
        self.assertEqual(len({frames[0] for frames, _ in Profile(self, profile.log, "--threads").stacks if "py::middle" in str(frames)}), 2)


class OtherInterpreters(Test):
    def test_each_cpython_in_the_path_runs_as_without_sonde(self):
        found = {os.path.realpath(path) for folder in os.get_exec_path() for path in glob.glob(f"{folder}/python3") if "shims" not in path}
        for python in sorted(found | {sys.executable}):
            for jit in ("", "1"):
                with self.subTest(python, jit=jit):
                    command, options = [python, "-W", "error", PROGRAMS / "forks.py"], {"env": {"PYTHON_JIT": jit}, "timeout": 20}
                    profile = self.record(*command, **options)
                    self.assertEqual(profile.stdout, self.execute(*command, **options).stdout)
                    self.assertTrue(profile.count("py::work") or "before 3.9" in profile.report, profile.report)

    def test_summary_says_that_script_frames_are_absent(self):
        if not shutil.which("perl"):
            self.skipTest("perl is not installed")
        report = self.record("perl", "-e", "for ($i = 0; $i < 5e6; $i++) {}").report
        self.assertIn("whole in native frames only", report)
        self.assertIn("Perl script frames are absent", report)


def dotnet_command(name, *arguments):
    program = build(name)
    framework = {"name": "Microsoft.NETCore.App", "version": "8.0.0"}
    options = {"framework": framework, "rollForward": "LatestMajor", "configProperties": {"System.Globalization.Invariant": True}}
    program.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
    return ["dotnet", program, *arguments]


def dotnet_gets_jitdump():
    runtimes = subprocess.run(["dotnet", "--list-runtimes"], capture_output=True, text=True).stdout if shutil.which("dotnet") else ""
    return max([(0,), *(tuple(map(int, version)) for version in re.findall(r"NETCore.App (\d+)\.(\d+)\.(\d+)", runtimes))]) >= (10, 0, 11)


needs_dotnet_names = unittest.skipUnless(IS_X86 or dotnet_gets_jitdump(), "this .NET gets no jitdump, and only on x86-64 is it read from outside")


@needs("dotnet", "mcs")
class AnyDotNet(Test):
    def test_stubs_made_during_collections(self):
        for assemblies in ("collected", "kept"):
            profile = self.record(*dotnet_command("StubStorm.cs", assemblies))
            self.assertEqual(profile.stdout, "ok\n")
            self.assertEqual(profile.count("StubStorm::Main") > 0, IS_X86 or dotnet_gets_jitdump())


@needs("dotnet", "mcs")
@needs_dotnet_names
class DotNet(Runtime, Test):
    path, wait = ("coreclr_execute_assembly", "HotPath::Main", "HotPath::Outer", "HotPath::Middle", "HotPath::Leaf"), "WaitAWhile"

    def command(self, seconds):
        return dotnet_command("HotPath.cs", seconds)

    def test_can_be_turned_off(self):
        profile = self.run_recorded(self.command(0.3), options=["--no-runtime-hooks"])
        self.assertEqual(profile.count(*self.path) > 0, IS_X86, "only there are its frames read from outside")

    def test_null_references(self):
        self.assertEqual(self.run_recorded([*self.command(0), 5000], options=["-F", 4000]).stdout, "done\n")

    def test_precompiled_methods(self):
        profile = self.run_recorded(self.command(0.3), options=["--wall"])
        self.assertGreater(profile.count("WaitAWhile", "System.Threading.Thread::Sleep"), 200)


@needs_mono
class Mono(Runtime, Test):
    path, wait = ("_start", "mono_main", "HotPath:Main", "HotPath:Outer", "HotPath:Middle", "HotPath:Leaf"), "WaitAWhile"

    def command(self, seconds, *flags):
        return ["mono", *flags, build("HotPath.cs", "-debug"), seconds]

    def test_can_be_turned_off(self):
        profile = self.run_recorded(self.command(0.3), options=["--no-runtime-hooks"])
        self.assertEqual(profile.count(*self.path) > 0, IS_X86, "only there are its frames read from outside")

    def test_lines_under_debug(self):
        profile = self.record(*self.command(0.5, "--debug"))
        self.assertRegex(self.sonde("report", "--lines", profile.log).stdout, r"Line\n.*HotPath.cs:16  HotPath:Leaf .*\n.*the hot line")

    def test_forked_child_keeps_precompiled_names(self):
        profile = self.record("mono", build("Forks.cs"))
        self.assertGreater(profile.count("Forks:Search", "string:LastIndexOf"), 0.9 * max(profile.count("Forks:Search"), 20), profile.report)

    def test_compiler_on_a_large_file(self):
        text = """class C{0}<T> {{
            IEnumerable<T> All(T x) {{ for (int i = 0; i < {0}; i++) yield return x; }}
            async Task<int> Count(T x) {{ await Task.Yield(); return All(x).Where(y => y != null).Select(y => y.ToString()).Count(); }}
        }}\n"""
        usings = "using System.Collections.Generic; using System.Linq; using System.Threading.Tasks;\n"
        pathlib.Path(self.folder / "large.cs").write_text(usings + "".join(map(text.format, range(1500))))
        profile = self.record("mcs", "-target:library", "large.cs")
        self.assertGreater(profile.whole_share(), 0.99, profile.report)
        self.assertLess(profile.share("[unknown]"), 0.005)
        self.assertGreater(max(len(frames) for frames, _ in profile.stacks), 40)


if __name__ == "__main__":
    main()
