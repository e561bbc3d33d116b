"""Each export, read by the tool that it is for."""

import re
import resource
import xml.etree.ElementTree

from browser import Browser
from support import BUILD, KnownLog, Profile, Test, build, main, needs, needs_mono, wait_until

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


@needs("chromium")
class Page(KnownLog):
    def setUp(self):
        super().setUp()
        self.sonde("export", "-o", "page.html")
        self.browser = Browser(self.folder)
        self.addCleanup(self.browser.close)
        self.browser.open((self.folder / "page.html").as_uri())

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown") + [each for each in self.browser.seen("Log.entryAdded") if each["entry"]["level"] == "error"], [])
        self.assertEqual(len(self.browser.seen("Network.requestWillBeSent")), 1)

    def text(self, selector):
        return self.browser.evaluate(f"document.querySelector({selector!r}).innerText")

    def totals(self):
        return {cells[4]: cells[3] for cells in (line.split("\t") for line in self.text("#functions tbody").splitlines())}

    def frame_at(self, share, depth):
        box = self.browser.box("#flame canvas")
        self.browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=box["x"] + share * box["width"], y=box["y"] + 19 * depth + 9)
        return self.text("#tooltip").splitlines()

    def colour_at(self, share, depth):
        canvas = "document.querySelector('#flame canvas')"
        return tuple(self.browser.evaluate(f"[...{canvas}.getContext('2d').getImageData({canvas}.width * {share}, {19 * depth + 1}, 1, 1).data.slice(0, 3)]"))

    def test_names_stay_text(self):
        self.assertEqual(self.browser.evaluate("[document.title, document.querySelectorAll('img, b').length]"), ["Wall-clock profile of server </title> (4.00 s)", 0])
        self.assertIn(HOSTILE, self.browser.evaluate("[...document.querySelectorAll('td')].map((cell) => cell.title)"))

    def test_zoom_search_and_inversion(self):
        self.assertEqual(self.frame_at(0.1, 3)[:2], ["lib_draw", "2.00 s, 33.3%; 1.50 s in itself"])
        self.browser.click("#flame canvas", 50, 19 * 2 + 9)
        self.assertEqual(self.frame_at(0.9, 3)[0], "lib_draw")
        self.browser.click("#unzoom")
        self.assertEqual(self.frame_at(0.7, 1)[0], "App.Run")
        before = self.colour_at(0.1, 3)
        self.browser.click("#search")
        self.browser.call("Input.insertText", text="DRAW")
        self.assertEqual((self.text("#matched"), self.totals()), ("50.0% matches", {"lib_draw": "3.00 s"}))
        self.assertNotEqual(self.colour_at(0.1, 3), before)
        self.browser.click("#inverted")
        self.assertEqual([self.frame_at(0.35, depth)[0] for depth in (1, 2)], ["lib_draw", "App.Walk"])

    def test_switch_to_managed_frames(self):
        self.browser.click("#managed")
        self.assertEqual([self.totals()[name] for name in ("lib_draw", "App.Walk")], ["2.00 s", "1.00 s"])
        self.sonde("export", "-o", "worker.html", "--thread", "worker")
        self.browser.open((self.folder / "worker.html").as_uri())
        self.assertNotIn("lib_draw", self.totals())
        self.browser.click("#native")
        self.assertEqual(self.totals()["lib_draw"], "1.00 s")

    def test_each_class_has_its_colour_in_both_themes(self):
        places = {"native": (0.1, 3), "kernel": (0.02, 4), "managed": (0.7, 1), "inlined": (0.6, 3), "blocked": (0.4, 3)}
        if self.frame_at(0.6, 3)[0] != "lex":
            places.update(inlined=places["blocked"], blocked=places["inlined"])
        colours = set()
        for _ in range(2):
            for name, place in places.items():
                self.assertTrue(self.frame_at(*place)[2].startswith(name))
                self.assertIn(name, self.text("#classes"))
                colours.add(self.colour_at(*place))
            self.browser.click("#theme")
        self.assertEqual(len(colours), 10)

    def test_dragging_a_range_filters_the_rest(self):
        box = self.browser.box("#timeline canvas")
        left, width = box["x"] + 230, box["width"] - 230
        self.browser.drag(left + width * 0.375, box["y"] + 10, left + width * 0.625)
        totals = self.totals()
        self.assertNotIn("parse", totals)
        for name in ("fetch", "render"):
            self.assert_near(float(totals[name].split()[0]), 500, 10)
        self.assertIn(self.frame_at(0.9, 2)[0], ("fetch", "render"))
        self.browser.click("#reset")
        self.browser.click("#timeline canvas", 20, 34)
        self.assertEqual(set(self.totals()), {"App.Run", "App.Walk", "lib_draw", "[waiting for a CPU]"})

    def test_table_sorts_and_shows_callers_and_callees(self):
        self.assertNotIn("idle", self.totals())
        self.assertRegex(self.text("#callers"), r"2.00 s\trender\n.*1.00 s\tApp.Walk")
        self.assertRegex(self.text("#callees"), r"500 ms\tsys_fill")
        self.browser.click("#sleepers")
        self.browser.click("#functions th:nth-child(2)")
        self.assertEqual(set(list(self.totals().values())[:3]), {"4.00 s", "5.00 s"})
        self.assertIn("made up", self.text("#quality"))


@needs("chromium")
@needs_mono
class Lanes(Test):
    def test_pauses_and_counters(self):
        self.mono("gc,counter,sample,output=a.sonde", build("KnownCounts.cs"), 1)
        self.sonde("export", "a.sonde", "-o", "page.html")
        browser = Browser(self.folder)
        self.addCleanup(browser.close)
        browser.open((self.folder / "page.html").as_uri())

        def names():
            return browser.evaluate("lanes.lanes.map((lane) => lane.name)")

        def tooltip_at(x, lane):
            box = browser.box("#lanes")
            browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=box["x"] + x, y=box["y"] + 32 * lane + 16)
            return browser.evaluate("document.querySelector('#tooltip').innerText")

        self.assertEqual(names()[0], "GC pauses")
        major = browser.evaluate("lanes.xOf(profile.data.pauses.find((pause) => pause[2])[0])")
        self.assertRegex(tooltip_at(major + 1, 0), r"M..or pause of [\d.]+ .s")
        shown = names()
        self.assertIn(f"{shown[1]}: ", tooltip_at(browser.box("#lanes")["width"] - 1, 1))
        browser.click("#lanes", 20, 48)
        self.assertEqual(names(), shown[:1] + shown[2:])
        browser.evaluate(f"""{{ const choice = document.querySelector('#counter');
            choice.selectedIndex = [...choice.options].findIndex((each) => each.text.endsWith(': {shown[1]}'));
            choice.dispatchEvent(new Event('change')) }}""")
        self.assertEqual(names()[-1], shown[1])
        self.assertEqual(browser.seen("Runtime.exceptionThrown"), [])


if __name__ == "__main__":
    main()
