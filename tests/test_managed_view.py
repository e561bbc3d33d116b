"""The view for those who write the script: native frames folded into their managed callers, and overloads apart."""

import json
import re

from support import IS_X86, SONDE, KnownLog, Profile, build, main, needs, needs_mono, only_in_matrix
from test_runtimes import dotnet_command, needs_dotnet_names

FOLDED = "--native shows them"


class Folding(KnownLog):
    """The log's worker is all managed code, and the whole log is mostly native."""

    def text(self, *options):
        return self.sonde("report", *options).stdout

    def own_times(self, *options):
        return {row["name"]: row["self"] // 10**6 for row in json.loads(self.text("--json", *options))["functions"]}

    def test_only_a_mostly_managed_profile_opens_on_it(self):
        self.assertNotIn(FOLDED, self.text())
        for view in ([], ["--tree"], ["--lines"]):
            folded, whole = self.text("--thread", "worker", *view), self.text("--thread", "worker", "--native", *view)
            self.assertEqual([FOLDED in folded, "lib_draw" in folded, FOLDED in whole, "lib_draw" in whole], [True, False, False, True])
        self.assertRegex(self.text("--thread", "worker"), r"71\.4% +1\.00 s +71\.4% .* App\.Walk\n")
        self.assertRegex(self.text("--thread", "worker", "--lines"), r"71\.4% +1\.00 s  App.cs:3  App\.Walk\n")
        self.assertIn("libdraw.so", self.text("--thread", "worker", "--by", "module"))
        self.assertIn("give only one", self.sonde("report", "--native", "--managed", status=2).stderr)

    def test_stacks_without_managed_frames_stay(self):
        whole, folded = self.own_times(), self.own_times("--managed")
        self.assertEqual(folded, {**whole, "lib_draw": whole["lib_draw"] - 1000, "App.Walk": 1000})

    def test_a_native_function_that_is_asked_for_stays(self):
        self.assertRegex(self.text("--thread", "worker", "--callers", "lib_draw"), r"71\.4% .* lib_draw.*\n.*71\.4% .* App\.Walk\n")
        self.assertRegex(self.text("--thread", "worker", "--match", "draw", "--tree"), r"App\.Walk\n.*100\.0% +lib_draw")

    def test_programs_get_all_frames_unless_they_ask(self):
        self.assertEqual(self.own_times("--thread", "worker")["lib_draw"], 1000)
        for options, leaf in (([], "App.Walk;lib_draw"), (["--managed"], "App.Walk")):
            self.assertCountEqual(self.sonde("export", "--format", "folded", "--thread", "worker", *options).stdout.splitlines(),
                                  [f"App.Run;App.Walk;{leaf} 1000", "App.Run;[waiting for a CPU] 400"])
            compared = json.loads(self.sonde("diff", "profile.sonde", "profile.sonde", "--json", "--thread", "worker", *options).stdout)
            self.assertEqual("lib_draw" in [row["name"] for row in compared["functions"]], not options)


class Overloads(KnownLog):
    def check_rows(self, log, widths=(50, 80)):
        """Returns the whole names, the heaviest first."""
        rows = json.loads(self.sonde("report", "--json", "--sort", "total", log).stdout)["functions"]
        names = [row["name"] for row in rows if "OnTheArguments" in row["name"]]
        self.assertEqual(len(names), 3, rows)
        for width in widths:
            text = self.on_terminal(SONDE, "report", "--callers", "*.spin" if "java" in str(rows) else "Spin", log, width=width, env={"NO_COLOR": "1"})
            self.assertEqual(len(set(re.findall(r"[├└] (.*)", text))), 3, text)
            self.assertLessEqual(max(map(len, re.findall(r".*[├└].*", text))), width)
        return names

    @needs("java", "javac")
    def test_java_with_and_without_its_hook(self):
        for options in [[]] + [["--no-runtime-hooks"]] * IS_X86:
            log = self.record("java", "-cp", build("Overloads.java"), "Overloads", 0.3, options=options).log
            self.assertCountEqual(self.check_rows(log), [f"Overloads.workOnTheArguments({parameters})" for parameters in
                                                         ("Map$Entry, StringBuilder, boolean", "String, long[][]", "int")])

    @only_in_matrix
    @needs_mono
    def test_mono(self):
        log = self.record("mono", "--debug", build("Overloads.cs", "-debug"), 0.3).log
        self.check_rows(log)
        whole, folded = Profile(self, log), Profile(self, log, "--managed")
        self.assertEqual(whole.total, folded.total)
        self.assertEqual(folded.count("mono_main", "Overloads:Main"), 0)
        self.assertGreater(whole.count("mono_main", "Overloads:Main"), 0)

    @only_in_matrix
    @needs("dotnet", "mcs")
    @needs_dotnet_names
    def test_dotnet(self):
        self.check_rows(self.record(*dotnet_command("Overloads.cs", 0.6)).log)


if __name__ == "__main__":
    main()
