"""The views and filters of sonde report, on a log whose contents are known: see tests/oracle/make_log.c."""

import json
import os
import re

from support import BUILD, SONDE, KnownLog, Profile, build, main, needs_perf

MS = 1000000


class Views(KnownLog):
    def rows(self, key, *options, fields=("total",)):
        rows = json.loads(self.sonde("report", "--json", *options).stdout)[key]
        return [(row["name"], *(row[field] // MS if field != "depth" else row[field] for field in fields)) for row in rows]

    def test_functions_count_recursion_once(self):
        rows = {name: rest for name, *rest in self.rows("functions", fields=("self", "total", "blocked"))}
        self.assertEqual([rows[name] for name in ("main", "lib_draw", "App.Walk", "lex")], [[0, 4000, 1000], [2500, 3000, 0], [0, 1000, 0], [1000, 1000, 0]])

    def test_tree(self):
        self.assertEqual(self.rows("tree", "--tree", "--thread", "main", fields=("depth", "total", "self")),
                         [("main", 0, 4000, 0), ("render", 1, 2000, 0), ("lib_draw", 2, 2000, 1500), ("sys_fill", 3, 500, 500),
                          ("fetch", 1, 1000, 1000), ("parse", 1, 1000, 0), ("lex", 2, 1000, 1000)])
        self.assertRegex(self.sonde("report", "--tree", "--thread", 100).stdout, r"25.0% +1.00 s +└ parse .*\n.*25.0%    lex  \(inlined\)")

    def test_callers(self):
        self.assertEqual(self.rows("callers", "--callers", "lib_draw", fields=("depth", "total")),
                         [("lib_draw", 0, 3000), ("render", 1, 2000), ("main", 2, 2000), ("App.Walk", 1, 1000), ("App.Walk", 2, 1000), ("App.Run", 3, 1000)])
        self.assertIn("2 functions match", self.sonde("report", "--callers", "App.").stderr)

    def test_lines_threads_modules_and_processes(self):
        self.assertRegex(self.sonde("report", "--lines").stdout, r"1.00 s  lex.c:7  lex\n")
        self.assertEqual(self.rows("threads", "--threads", fields=("running", "runnable", "blocked"))[:2], [("main", 3000, 0, 1000), ("worker", 1000, 400, 0)])
        self.assertEqual(self.rows("processes", "--by", "process"), [("server", 9400), ("helper", 600)])
        self.assertEqual(self.rows("modules", "--by", "module", fields=("self", "total")),
                         [("server", 6600, 8600), ("libdraw.so", 2500, 3000), ("[jit]", 400, 1400), ("[kernel]", 500, 500)])

    def test_filters_are_the_same_in_every_view_and_export(self):
        cases = [(["--thread", "101,idl*"], 5400), (["--process", "helper"], 600), (["--process", 100, "--state", "off-cpu"], 5400),
                 (["--time", "1.5-2.75"], 500 + 750 + 150 + 1250), (["--time=-100ms"], 300), (["--time", "3.9-"], 300),
                 (["--match", "lib_d?aw"], 3000), (["--match", "[blocked"], None), (["--match", "render", "--time", "3-", "--thread", "main"], 1000)]
        for filters, expected in cases:
            with self.subTest(filters):
                if expected is None:
                    self.assertIn("no function matches", self.sonde("report", *filters, status=2).stderr)
                    continue
                for view in ([], ["--tree"], ["--lines"], ["--threads"], ["--by", "module"], ["--by", "process"]):
                    self.assertEqual(json.loads(self.sonde("report", "--json", *view, *filters).stdout)["total"], expected * MS)
                self.assertEqual(Profile(self, "profile.sonde", *filters).total, expected)
                speedscope = json.loads(self.sonde("export", "--format", "speedscope", *filters).stdout)
                self.assertEqual(sum(sum(thread["weights"]) for thread in speedscope["profiles"]), expected * MS)
                gecko = json.loads(self.sonde("export", "--format", "gecko", *filters).stdout)
                self.assertEqual(sum(len(thread["samples"]["data"]) for thread in gecko["threads"]), expected)
                self.sonde("export", "-o", "part.mlpd", *filters)
                self.assertEqual(Profile(self, "part.mlpd").total, expected)
                self.assertIn("Filtered", self.sonde("report", *filters).stdout)

    def test_filter_that_fits_nothing_is_an_error(self):
        for options, words in ((["--thread", "nobody"], "--threads"), (["--process", 7], "--by process"), (["--time", "3-2"], "such as"),
                               (["--time", "9-"], "only 4.00 s long"), (["--event", "cycles"], "record with -e"), (["--callers", "nobody"], "no function"),
                               (["--tree", "--lines"], "give one")):
            self.assertIn(words, self.sonde("report", *options, status=2).stderr)

    @needs_perf
    def test_event_filter(self):
        self.sonde("record", "-e", "task-clock,page-faults", "--", build("events.c", "-no-pie"), "group")
        by_faults = Profile(self, "profile.sonde", "--event", "page-faults")
        self.assert_near(by_faults.count("only_faults"), 100000, 3000)

    def test_memory_grows_with_stacks_and_not_with_samples(self):
        peaks = []
        for samples in (1000000, 4000000):
            self.execute(BUILD / "tests/make_log", "large.sonde", samples)
            process = self.start(SONDE, "report", "large.sonde", stdout=-3)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
            self.assertEqual(status, 0)
            peaks.append(usage.ru_maxrss)
        self.assertLess(peaks[1], 1.2 * peaks[0])


class OnTerminal(KnownLog):
    def test_fits_and_shortens(self):
        for view in ([], ["--tree"], ["--lines"], ["--threads"], ["--callers", "lib_draw"], ["--process", "helper"]):
            for width in (80, 120):
                lines = self.on_terminal(SONDE, "report", *view, width=width, env={"NO_COLOR": "1"}).splitlines()
                self.assertLessEqual(max(map(len, lines)), width)
        self.assertIn("Table<…>::operator<<(…)", self.on_terminal(SONDE, "report", "--process", "helper", width=80))

    def test_colour_only_there_and_never_from_a_name(self):
        self.assertIn("\x1b[1m", self.on_terminal(SONDE, "report"))
        for view in ([], ["--tree"], ["--lines"], ["--threads"], ["--json"]):
            for text in (self.on_terminal(SONDE, "report", *view, env={"NO_COLOR": "1"}), self.sonde("report", *view).stdout):
                self.assertNotRegex(text, "[\x1b\x9b]|(?m:^line 99)")

    def test_record_has_a_status_line_only_there(self):
        text = self.on_terminal(SONDE, "record", "--", build("busy.c"), 1.2)
        self.assertGreater(len(set(re.findall(r"sonde: recording for \d+ s, ([\d,]+) samples", text))), 1)
        self.assertRegex(text, r"(?s)\x1b\[r.*sonde: wrote .* 'sonde report'\n$")
        self.assertNotIn("\x1b", self.record(build("busy.c"), 0.7).stderr)


if __name__ == "__main__":
    main()
