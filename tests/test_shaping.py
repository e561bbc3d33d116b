"""Shaping, call sites, the names of lambdas, and pprof's addresses."""

import json
import re
import shutil
import subprocess
import sys

from support import SCRATCH, TESTS, Profile, Test, build, main, needs, only_in_matrix

SOURCE = TESTS / "programs/call_sites.cc"
QUARTER, REST = (next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith(mark))
                 for mark in ("// a quarter", "// the rest"))


class Recorded(Test):
    log = SCRATCH / "call_sites.sonde"

    def setUp(self):
        super().setUp()
        if not self.log.exists():
            self.sonde("record", "-o", self.log, "-F", 3000, "--", build("call_sites.cc"), 250)

    def stacks(self, *options):
        """From main on, where there is that."""
        return {";".join(frames[frames.index("main"):] if "main" in frames else frames) for frames, _ in Profile(self, self.log, *options).stacks}

    def json(self, *options):
        return json.loads(self.sonde("report", self.log, "--json", *options).stdout)


class Shaping(Recorded):
    def test_each_way(self):
        cycle = "main;" + "ping;pong;" * 6 + "work;spin"
        self.assertLessEqual({cycle, "main;spin", "main;outer;work;spin"}, self.stacks())
        self.assertLessEqual({"main;outer;work", "main", "main;spin"}, self.stacks("--no-inline"))
        self.assertIn("main;ping;pong;work;spin", self.stacks("--fold-recursion"))
        self.assertLessEqual({"main;work;spin", "main;outer;work;spin"}, self.stacks("--hide", "p?ng"))
        self.assertEqual(self.stacks("--callees", "work", "--no-inline"), {"work"})
        self.assertEqual({stack.split(";")[0] for stack in self.stacks("--root", "p?ng")}, {"ping"})
        self.assertEqual(self.stacks("--root", "outer", "--hide", "call_sites"), {"[hidden]"})

    def test_views_agree(self):
        options = ["--no-inline", "--root", "main", "--hide", "work", "--fold-recursion"]
        report = self.json(*options)
        own = {each["name"]: each["self"] for each in report["functions"] if each["self"]}
        compared = json.loads(self.sonde("diff", self.log, self.log, "--json", *options).stdout)["functions"]
        folded = Profile(self, self.log, *options)
        self.assertEqual(own.keys() & {"work", "outer", "pong"}, {"outer", "pong"})
        for name in ("outer", "pong", "main", "spin"):
            self.assert_near(next(each["before"] for each in compared if each["name"] == name) / own[name], 1, 1e-4)
            self.assert_near(sum(count for frames, count in folded.stacks if frames[-1] == name), own[name] / report["period"], 2)

    def test_only_inlined_calls_go(self):
        before, after = ({each["name"]: each for each in self.json(*options)["functions"]} for options in ([], ["--no-inline"]))
        self.assertEqual(after["work"]["self"], before["work"]["total"])
        self.assert_near(after["spin"]["self"] / after["main"]["total"], 1 / 14, 0.05)

    def test_mistakes(self):
        self.assertIn("no function matches", self.sonde("report", self.log, "--root", "nothing", status=2).stderr)
        self.assertIn("hides nothing", self.sonde("report", self.log, "--hide", "nothing").stderr)
        self.assertIn("does not write '.cpuprofile'", self.sonde("export", self.log, "-o", "a.cpuprofile", status=2).stderr)

    def test_width_of_piped_output(self):
        def widest(*options, **env):
            return max(len(line) for line in self.sonde("report", self.log, *options, env={"COLUMNS": "", **env}).stdout.splitlines() if "with_long" in line)

        self.assertGreater(widest("--all"), 1000)
        self.assertLess(widest(), 200)
        self.assertLessEqual(widest(COLUMNS="70"), 70)


class WholeNames(Test):
    def setUp(self):
        super().setUp()
        (self.folder / "with.folded").write_text("main;abc;b;c 1\nmain;abc;c 2\nmain;b(int);c 4\n")
        (self.folder / "without.folded").write_text("main;abc;c 3\nmain;c 4\n")

    def folded(self, *options):
        return set(self.sonde("export", "with.folded", "--format", "folded", *options).stdout.splitlines())

    def test_name_comes_before_part(self):
        self.assertEqual(self.folded("--root", "b"), {"b;c 1", "b(int);c 4"})
        self.assertEqual(self.folded("--root", "b*"), {"abc;b;c 1", "abc;c 2", "b(int);c 4"})
        self.assertEqual(self.folded("--root", "bc"), {"abc;b;c 1", "abc;c 2"})
        self.assertEqual(self.folded("--hide", "b"), {"main;abc;c 3", "main;c 4"})

    def test_diff_shapes_both_sides_alike(self):
        for logs in (["with.folded", "without.folded"], ["without.folded", "with.folded"]):
            self.assertIn("no function matches", self.sonde("diff", *logs, "--root", "b", status=2).stderr)
            functions = json.loads(self.sonde("diff", *logs, "--hide", "b", "--hide", "c", "--all", "--json").stdout)["functions"]
            self.assertEqual([each["before"] == each["after"] > 0 for each in functions if each["name"] == "abc"], [True])


class CallSites(Recorded):
    def check(self, *options):
        # A line has a row for each function that it calls, and one for its own time.
        rows = [each for each in self.json("--lines", *options)["lines"] if each["name"] == "outer"]
        lines = {line: sum(each["total"] for each in rows if each["line"] == line) for line in (QUARTER, REST)}
        self.assert_near(lines[QUARTER] / (lines[QUARTER] + lines[REST]), 0.25, 0.08, options)

    def test_each_view(self):
        for options in (["--callers", "work"], ["--callees", "outer"], ["--sort", "total"], ["--hide", "work", "--hide", "spin"]):
            self.check(*options)
        self.assertRegex(self.sonde("report", self.log, "--callees", "outer", "--lines").stdout,
                         rf"call_sites.cc:{REST}  calls work\n +\| work\(3 \* rounds\)")


class Lambdas(Recorded):
    def names(self, profile, word):
        return {frame for frames, _ in profile.stacks for frame in frames if word in frame}

    def test_cxx(self):
        self.assertEqual(len(self.names(Profile(self, self.log), "main::{lambda")), 2)

    @needs("rustc")
    def test_rust(self):
        self.assertEqual(self.names(self.record(build("closures.rs", "-g")), "main::{"), {f"closures::main::{{closure#{i}}}" for i in range(4)})
        self.assertEqual(len(self.names(self.record(build("closures.rs")), "main::{")), 2)

    def test_python(self):
        code = "import time\nfirst = lambda: sum(range(3000000))\nsecond = lambda: sum(range(3000000))\ntime.sleep(0.05); first(); second(); time.sleep(0.05)"
        self.assertEqual(self.names(self.record(sys.executable, "-c", code), "<lambda>"), {f"py::<lambda>:<string>:{line}" for line in (2, 3)})


@needs("go")
class Pprof(Recorded):
    def pprof(self, *options):
        self.sonde("export", self.log, "-o", "out.pb.gz")
        return self.execute("go", "tool", "pprof", *options, "out.pb.gz").stdout

    def test_calling_lines_and_build_id(self):
        shares = {int(line): float(share) for share, line in re.findall(r"([\d.]+)% +outer \S+:(\d+)", self.pprof("-top", "-lines"))}
        self.assert_near(shares[QUARTER] / (shares[QUARTER] + shares[REST]), 0.25, 0.08)
        build_id = re.search(r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", build("call_sites.cc")], text=True))[1]
        self.assertRegex(self.pprof("-raw"), rf"(?m)^1: 0x\w+/0x[1-9a-f]\w*/0x\w+ \S+/call_sites {build_id}")

    def test_disassembly(self):
        """The time of `outer` is at its two calls."""
        busy = re.findall(r"(?m)^ +\S+ +[\d.]+m?s +[0-9a-f]+: (\w+)", self.pprof("-disasm", "outer"))
        self.assertEqual([word.lower() for word in busy if word.lower() in ("call", "bl")], ["call" if "call" in str(busy).lower() else "bl"] * 2)

    @only_in_matrix
    def test_go_optimizes_by_it(self):
        if int(re.search(r"go1\.(\d+)", subprocess.check_output(["go", "version"], text=True))[1]) < 21:
            self.skipTest("this Go has no profile-guided optimization")
        self.sonde("export", self.record(build("guided.go")).log, "-o", "default.pprof")
        shutil.copy(TESTS / "programs/guided.go", self.folder)
        decisions = [self.execute("go", "build", "-gcflags=-m", f"-pgo={profile}", "guided.go", timeout=300).stderr for profile in ("off", "default.pprof")]
        self.assertEqual(["inlining call to large" in each for each in decisions], [False, True])


if __name__ == "__main__":
    main()
