"""Each export, read by the tool that it is for."""

import re
import resource
import xml.etree.ElementTree

from browser import Browser
from support import BUILD, KnownLog, Profile, main, needs, wait_until

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\">"
SPEEDSCOPE = BUILD / "node/node_modules/speedscope/dist/release/index.html"


class Exports(KnownLog):
    def export(self, name, *options):
        self.sonde("export", "-o", name, *options)
        return self.folder / name

    def test_folded_keeps_one_line_for_each_stack(self):
        lines = self.export("out.folded", "--process", "helper").read_text().splitlines()
        self.assertEqual(lines[:5], [f"{name} 90" for name in (HOSTILE, "semi:colon", "new?line 99", "escape?[31m?", "invalid??")])

    @needs("go")
    def test_pprof_shows_the_reports_totals(self):
        command = ["go", "tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", self.export("out.pb.gz")]
        text = self.execute(*command).stdout
        rows = {name: (int(flat), int(cumulative)) for flat, cumulative, name in re.findall(r"^ *(\d+)(?:ms)? +\S+% +\S+% +(\d+)ms +\S+% +(.*)$", text, re.M)}
        self.assertIn("of 10000ms total", text)
        self.assertEqual([rows[name] for name in ("main", "lib_draw", "App.Walk", "fetch", "semi;colon", HOSTILE)],
                         [(0, 4000), (2500, 3000), (0, 1000), (1000, 1000), (90, 90), (90, 90)])
        self.assertIn("accounting for 5000ms", self.execute(*command[:-1], "-tagfocus=state=blocked", command[-1]).stdout)

    @needs("chromium")
    def test_speedscope_opens_it(self):
        if not SPEEDSCOPE.exists():
            self.skipTest("speedscope is not installed")
        browser = Browser(self.folder)
        self.addCleanup(browser.close)
        browser.open(SPEEDSCOPE.as_uri())
        chooser = wait_until(lambda: browser.call("Runtime.evaluate", expression="document.querySelector('input[type=file]')")["result"].get("objectId"))
        browser.call("DOM.setFileInputFiles", files=[str(self.export("out.speedscope.json"))], objectId=chooser)
        wait_until(lambda: "main (100/100)" in browser.evaluate("document.body.innerText"))
        browser.call("Input.dispatchKeyEvent", type="keyDown", key="3", text="3")
        table = wait_until(lambda: "lib_draw" in (text := browser.evaluate("document.body.innerText")) and text)
        self.assertRegex(table, r"2.00s \(50%\)\s+1.50s \(38%\)\s+lib_draw")

    @needs("profiler-cli")
    def test_firefox_profiler_loads_it(self):
        self.addCleanup(self.execute, "profiler-cli", "stop", "--all")
        self.execute("profiler-cli", "load", self.export("out.json"))
        self.execute("profiler-cli", "thread", "select", "t-0")
        self.assertRegex(self.execute("profiler-cli", "thread", "functions", "--include-idle").stdout, r"lib_draw - self: 1500\b.*total: 2000\b")

    @needs("mprof-report")
    def test_mprof_report_reads_it(self):
        report = self.execute("mprof-report", self.export("out.mlpd")).stdout
        self.assertRegex(report, r"2500 +25.00 lib_draw")
        self.assertRegex(report, r"Unresolved hits: +0 ")
        self.assertCountEqual(Profile(self, "out.mlpd").stacks, Profile(self, "profile.sonde").stacks)

    def test_svg_is_well_formed_and_to_scale(self):
        root = xml.etree.ElementTree.parse(self.export("out.svg")).getroot()
        self.assertEqual({element.tag.split("}")[1] for element in root.iter()}, {"svg", "rect", "text", "g", "title"})
        widths = {group[0].text: float(group[1].get("width")) for group in root if len(group)}
        self.assert_near(widths["main (4.00 s, 40.0%)"], 0.4 * 1180, 1)
        self.assertIn(f"{HOSTILE} (90 ms, 0.9%)", widths)

    def test_deep_stacks_take_no_memory_and_have_a_limit(self):
        self.execute(BUILD / "tests/make_deep_log", "deep", 12_000)
        self.sonde("export", "deep", "-o", "deep.pb.gz", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (50 << 20, 50 << 20)))
        self.execute(BUILD / "tests/make_deep_log", "deep", 100_000)
        for form in ("pprof", "folded", "speedscope", "mlpd"):
            self.assertIn("over 500 million frames", self.sonde("export", "deep", "--format", form, "-o", "out", status=2, timeout=10).stderr)
        self.assertFalse((self.folder / "out").exists())

    def test_each_survives_an_empty_profile_and_a_full_disk(self):
        for kind in ("folded", "html", "svg", "pprof", "speedscope", "gecko", "mlpd"):
            self.sonde("export", "--format", kind, "-o", "out", "--process", "helper", "--state", "blocked")
            self.assertIn("No space left", self.sonde("export", "--format", kind, "-o", "/dev/full", status=2).stderr)


if __name__ == "__main__":
    main()
