"""`sonde diff`: its statistics on seeded logs, and its outputs; `record -r`."""

import json
import math
import random
import resource
import signal
import subprocess
import xml.etree.ElementTree as tree

from support import BUILD, SONDE, Test, build, main, variants, wait_until

FIVE = {name: 200 for name in ("a", "b", "c", "d", "e")}


class DiffTest(Test):
    def setUp(self):
        super().setUp()
        self.random = random.Random(1)

    def write(self, log, samples, runs=5, drift=1, noise=0.04, module="bench", regions={}):
        """Each run has its own pace, and each function its own noise and chance in sampling."""
        lines = []
        for run in range(runs):
            pace = drift * self.random.lognormvariate(0, 0.15)
            for name, count in samples.items():
                mean = count * pace * self.random.lognormvariate(0, noise)
                lines.append(f"{run}\t{max(round(self.random.gauss(mean, math.sqrt(mean))), 0)}\t{module}\t{regions.get(name, '-')}\tmain;{name}\n")
        subprocess.run([BUILD / "tests/make_runs", self.folder / log], input="".join(lines), text=True, check=True, timeout=60)

    def diff(self, *options, logs=("before", "after")):
        result = self.sonde("diff", *logs, "--json", "--fail-above", 10, *options, status=None)
        diff = json.loads(result.stdout)
        self.assertEqual(result.returncode, 1 if diff["regressions"] else 2 if diff["warning"] else 0)
        diff["of"] = {function["name"]: function for function in diff["functions"]}
        return diff

    def trials(self, count, before, after, *options, drift=1):
        for _ in range(count):
            self.write("before", before)
            self.write("after", after, drift=drift)
            yield self.diff(*options)


class Statistics(DiffTest):
    def test_intervals_hold_together_however_many_there_are(self):
        for samples in variants([{f"f{i}": 2000 // (i + 4) for i in range(100)}], [FIVE]):
            diffs = list(self.trials(100, samples, samples, drift=1.3))
            self.assertLessEqual(sum(any(function["verdict"] in ("slower", "faster") for function in diff["functions"]) for diff in diffs), 8)
            self.assertLessEqual(sum(bool(diff["regressions"]) for diff in diffs), 4)
            self.assertGreaterEqual(sum(diff["drift"]["interval"][0] < 30 < diff["drift"]["interval"][1] for diff in diffs), 88)

    def test_one_in_five_is_caught_and_measured(self):
        diffs = list(self.trials(100, FIVE, {**FIVE, "c": 280}, drift=0.8))
        self.assertGreaterEqual(sum(diff["regressions"] == ["c"] for diff in diffs), 80)
        self.assertGreaterEqual(sum(diff["of"]["c"]["interval"][0] < 40 < diff["of"]["c"]["interval"][1] for diff in diffs), 95)
        self.assert_near(sum(diff["of"]["c"]["change"] for diff in diffs) / 100, 40, 3)

    def test_a_function_with_most_of_the_time_cannot_pass_for_drift(self):
        before = {**FIVE, "big": 5000}
        for factor, expected in ((1.6, ["big"]), (0.6, [])):
            self.assertGreaterEqual(sum(diff["regressions"] == expected for diff in self.trials(20, before, {**before, "big": 5000 * factor})), 18)

    def test_uniform_slowdown(self):
        self.write("before", FIVE, runs=10)
        self.write("after", FIVE, runs=10, drift=2)
        self.assertEqual(self.diff()["regressions"], ["[total]"])
        self.assertIn("the total grew", self.sonde("diff", "before", "after", "--fail-above", 10, status=1).stdout)
        self.sonde("diff", "before", "after", "--fail-above", 10, "--relative")
        absolute = self.diff("--absolute")
        self.assertCountEqual(absolute["regressions"], FIVE)
        self.assert_near(absolute["drift"]["change"], 100, 30)

    def test_slowdown_that_may_be_the_machines_does_not_pass(self):
        self.write("before", FIVE, runs=40)
        self.write("after", FIVE, runs=40, drift=1.35)
        self.assertIn("undecided", self.sonde("diff", "before", "after", "--fail-above", 10, status=2).stdout)

    def test_slowdown_spread_over_rare_functions(self):
        rare = {f"f{i}": 0.3 for i in range(400)}
        self.write("before", rare, runs=8)
        self.write("after", {name: 0.7 for name in rare}, runs=8)
        self.assertEqual(self.diff()["regressions"], ["[total]"])

    def test_a_significant_change_below_the_threshold_passes(self):
        many = {name: 20_000 for name in FIVE}
        self.write("before", many, noise=0.002)
        self.write("after", {**many, "c": 21_200}, noise=0.002)
        diff = self.diff()
        self.assertEqual((diff["regressions"], [name for name, function in diff["of"].items() if function["verdict"] != "no_clear_change"]), ([], ["c"]))
        self.assertEqual(self.diff("--fail-above", "3%")["regressions"], ["c"])

    def test_new_gone_and_rare_functions(self):
        self.write("before", {**FIVE, "gone": 100, "rare": 0.2})
        self.write("after", {**FIVE, "new": 100, "rare": 2})
        diff = self.diff()
        self.assertEqual((diff["regressions"], diff["of"]["new"]["change"]), (["new"], None))
        self.assertEqual((diff["of"]["gone"]["verdict"], diff["of"]["rare"]["verdict"]), ("faster", "too_few_samples"))

    def test_little_in_common(self):
        for before, after, expected in (({"a": 300}, {"a": 900}, ["a"]), ({"a": 300, "b": 300}, {"a": 600, "b": 300}, ["a"]),
                                        ({"a": 300, "b": 300}, {"a": 150, "b": 300}, []), ({"a": 300, "b": 300}, {"a": 600, "b": 600}, ["[total]"]),
                                        ({"a": 600, "b": 300}, {"a": 1500, "b": 100}, ["a"]), (FIVE, {"a": 60, "b": 60, "c": 60, "d": 60, "e": 200}, [])):
            self.write("before", before, runs=12)
            self.write("after", after, runs=12)
            self.assertEqual(self.diff()["regressions"], expected, after)

    def test_too_little_to_tell(self):
        for runs, samples in ((1, FIVE), (3, {"a": 1})):
            self.write("before", samples, runs=runs)
            self.write("after", {**samples, "a": samples["a"] * 3}, runs=runs)
            diff = self.diff()
            self.assertEqual(diff["regressions"], [])
            self.assertIn("too few samples", diff["warning"])
            self.assertIn("undecided", self.sonde("diff", "before", "after", "--fail-above", 10, status=2).stdout)
            self.sonde("diff", "before", "after")


class Matching(DiffTest):
    def test_names_across_rebuilds(self):
        names = [("parse.constprop.0", "parse.isra.3.cold"), ("f(int) [clone .part.1]", "f(int)"), ("app::run::h0123456789abcdef", "app::run::hfedcba9876543210"),
                 ("draw (app.js:10:4)", "draw (app.js:12:4)"), ("old+0x1200", "new+0x1340")]
        self.write("before", {before: 200 for before, _ in names}, module="old")
        self.write("after", {after: 200 for _, after in names}, module="new")
        self.assertCountEqual(self.diff()["of"], ["parse", "f(int)", "app::run", "draw (app.js)", "[no symbol in the program]"])

    def test_each_log_of_several_is_a_run_and_regions_are_judged(self):
        for side, samples in (("before", FIVE), ("after", {**FIVE, "c": 500})):
            for run in range(4):
                self.write(f"{side}{run}", samples, runs=1, regions={"c": "slow", "d": "steady"})
        diff = self.diff(logs=[*(f"before{run}" for run in range(4)), "--vs", *(f"after{run}" for run in range(4))])
        self.assertEqual(diff["runs"], [4, 4])
        self.assertCountEqual(diff["regressions"], ["c", "slow"])


class Outputs(DiffTest):
    def test_formats_name_what_fails_and_keep_names_as_text(self):
        name = "a|b<img src=x>*c*"
        self.write("before", {**FIVE, name: 200})
        self.write("after", {**FIVE, name: 600})
        outputs = {form: self.sonde("diff", "before", "after", "--fail-above", 10, "--format", form, status=1).stdout for form in ("text", "markdown", "svg")}
        self.assertRegex(outputs["text"], r"Drift +[-+][\d.]+% \(.* to .*\)")
        self.assertIn(f"FAILS    {name}\n", outputs["text"])
        self.assertEqual({line.count("|") for line in outputs["markdown"].splitlines() if line.startswith("|")}, {7})
        self.assertNotIn("<img", outputs["markdown"])
        fills = {group[0].text.split(" (")[0]: group[1].get("fill") for group in tree.fromstring(outputs["svg"]) if group.tag.endswith("g")}
        self.assertEqual((fills[name], fills["a"], fills["main"]), ("#f06054", "#dadada", "#dadada"))
        self.sonde("diff", "before", "after")

    def test_errors(self):
        self.write("before", FIVE)
        self.execute(BUILD / "tests/make_log", "wall")
        for arguments, words in ((["before"], "two logs"), (["before", "--vs"], "two logs"), (["before", "missing"], "missing"), (["before", "wall"], "recorded alike"),
                                 (["before", "before", "--fail-above", "x"], "percentage"), (["before", "before", "-o", "before"], "input itself")):
            self.assertIn(words, self.sonde("diff", *arguments, status=2).stderr)


class Runs(Test):
    def test_each_run_starts_as_the_first_did(self):
        script = f"ulimit -n; env | grep -c DEBUGINFOD; ls /proc/$$/fd; grep '^Sig[BI]' /proc/self/status; echo; {build('busy.c')} 0.1 >/dev/null"
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        profile = self.record("sh", "-c", script, options=["-r", 3], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (500, hard)))
        outputs = profile.stdout.split("\n\n")
        self.assertEqual(outputs, [outputs[0]] * 3 + [""])
        self.assertEqual(outputs[0].split()[:2], ["500", "0"])
        self.assertIn("(3 runs, ", profile.report)
        diff = json.loads(self.sonde("diff", profile.log, profile.log, "--json", "--process", "busy").stdout)
        self.assertEqual(diff["runs"], [3, 3])
        self.assert_near(diff["total"]["before"], 1e8, 2e7)

    def test_a_failure_or_a_signal_ends_the_runs(self):
        result = self.sonde("record", "-r", 5, "--", "sh", "-c", "[ ! -e ran ] || exit 7; : >ran", status=7)
        self.assertIn("after run 2 of 5, which failed", result.stderr)
        process = self.start(SONDE, "record", "-r", 5, "--", "sh", "-c", "trap 'exit 0' TERM; : >began; while :; do sleep 0.05; done")
        wait_until((self.folder / "began").exists)
        process.send_signal(signal.SIGTERM)
        self.assertIn("after run 1 of 5", self.finish(process).stderr)


if __name__ == "__main__":
    main()
