"""The page, used by mouse, touch and keyboard in Chromium, and in the matrix in Firefox too."""

import json
import re
import urllib.parse

from browser import Browser, Firefox
from support import BUILD, SCRATCH, KnownLog, build, main, needs, needs_mono, only_in_matrix, variants, wait_until

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\">"
FRAME_HEIGHT = 19
CONTROLS = "[...document.querySelectorAll('button, input, [role=option], [role=slider], th')]"


def format_time(ns):
    """As the page does."""
    return "" if not ns else f"{ns / 1e9:.2f} s" if ns >= 999.5e6 else f"{ns / 1e6:.{int(ns < 1e7)}f} ms"


class Page:
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.driver(SCRATCH)
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.errors(), [])

    def show(self, *options, address=""):
        self.sonde("export", "-o", "page.html", *options)
        self.browser.open((self.folder / "page.html").as_uri() + address)

    def text(self, selector):
        return self.browser.text(selector)

    def value(self, selector):
        return self.browser.evaluate(f"document.querySelector({selector!r}).value")

    def address(self):
        return dict(urllib.parse.parse_qsl(self.browser.evaluate("location.hash")[1:]))

    def cells(self, table):
        return self.browser.evaluate(f"[...document.querySelectorAll('{table} tbody tr')].map((row) => [...row.cells].map((cell) => cell.textContent))")

    def totals(self):
        return {cells[-2]: cells[3] for cells in self.cells("#functions")}

    def frame_at(self, share, depth):
        box = self.browser.box("#flame")
        return self.tooltip_at(box["x"] + share * (box["width"] - 15), box["y"] + FRAME_HEIGHT * depth + 9)

    def tooltip_at(self, x, y):
        # A scroll that is still to be reported would hide it.
        self.browser.next_frame()
        self.browser.hover(x, y)
        return self.tooltip()

    def tooltip(self):
        return self.browser.evaluate("[...document.querySelectorAll('#tooltip:not([hidden]) div')].map((line) => line.textContent)")

    def colour_at(self, share, depth):
        canvas = "document.querySelector('#flame canvas')"
        return tuple(self.browser.evaluate(f"[...{canvas}.getContext('2d').getImageData({canvas}.width * {share}, {FRAME_HEIGHT * depth + 1}, 1, 1).data]"))

    def stroke_over(self, selector, start, end, action=None):
        box = self.browser.box(selector)
        (action or self.browser.drag)(box["x"] + start * box["width"], box["y"] + 10, box["x"] + end * box["width"])

    def assert_range(self, start, end):
        for typed, expected in zip(self.value("#range").split("-"), (start, end)):
            self.assert_near(float(typed), expected, 0.01)

    def snapshot(self):
        """All that the user sees of the view."""
        controls = f"{CONTROLS}.map((each) => [each.value, each.checked, each.ariaPressed, each.ariaSelected, each.ariaSort, each.ariaValueNow])"
        return self.browser.evaluate(f"[document.querySelector('main').textContent, {controls}, ...[...document.querySelectorAll('canvas')].map((each) => each.toDataURL())]")

    def tab_to(self, selector, stroke="Tab"):
        """Each stop on the way shows its focus and has a name."""
        for _ in range(50):
            self.browser.press(stroke)
            is_there, is_shown, name = self.browser.evaluate(f"""((at) => [at.matches({selector!r}),
                [at, at.querySelector('#cursor')].some((each) => each?.offsetHeight && getComputedStyle(each).outlineStyle !== 'none'),
                at.ariaLabel || at.labels?.[0]?.innerText || at.innerText])(document.activeElement)""")
            self.assertTrue(is_shown and name.strip(), name)
            if is_there:
                return
        self.fail(f"Tab does not reach {selector}")

    def assert_as_in_report(self, log, *options):
        functions = json.loads(self.sonde("report", log, "--json", *options).stdout)["functions"]
        columns = ["self", "total", *(["running", "runnable", "blocked"] if "blocked" in functions[0] else [])]
        shown = self.browser.evaluate("""[...document.querySelectorAll('#functions tbody tr')].map((row) =>
            [row.querySelector('.name').title, ...[...row.querySelectorAll('.number:not(.share)')].map((cell) => cell.textContent)])""")
        self.assertCountEqual([name for name, *_ in shown], [each["name"] for each in functions], options)
        for name, *cells in shown:
            # A time that lies between two figures may be rounded either way.
            self.assertTrue(any(all(cell in (format_time(each[column] * 0.9999), format_time(each[column] * 1.0001)) for cell, column in zip(cells, columns))
                                for each in functions if each["name"] == name), (options, name, cells))

    def test_names_stay_text(self):
        self.show(address="#" + urllib.parse.urlencode({"hide": "<b>x", "sort": "<b>", "time": "<b>", "axis": "9-", "zoom": "<b>", "thread": "<b>", "function": HOSTILE}))
        self.assertEqual(self.browser.evaluate("[document.title, document.querySelectorAll('img, b').length]"), ["Wall-clock profile of server </title> (4.00 s)", 0])
        self.assertIn(HOSTILE, self.browser.evaluate("[...document.querySelectorAll('td')].map((cell) => cell.title)"))
        self.assertEqual(self.totals()["main"], "4.00 s")

    def test_zoom_and_inversion(self):
        self.show()
        self.assertEqual(self.frame_at(0.1, 3)[:2], ["lib_draw", "2.00 s, 33.3%; 1.50 s in itself"])
        self.browser.click("#flame", 50, FRAME_HEIGHT * 2 + 9)
        self.assertEqual(self.tooltip(), [])
        self.assertEqual(self.frame_at(0.9, 3)[0], "lib_draw")
        self.browser.press("Escape")
        self.assertEqual(self.tooltip(), [])
        self.assertEqual(self.frame_at(0.7, 1)[0], "App.Run")
        self.browser.click("#inverted")
        self.assertEqual([self.frame_at(0.35, depth)[0] for depth in (1, 2)], ["lib_draw", "App.Walk"])

    def test_search(self):
        self.show()
        before = self.colour_at(0.1, 3)
        for text in variants(["DRAW ", "l?b*w", "w.so"], [" lib_draw"]):
            self.browser.type("#search", text)
            self.assertEqual((self.text("#matched"), self.totals()), ("50.0% matches", {"lib_draw": "3.00 s"}), text)
        self.assertNotEqual(self.colour_at(0.1, 3), before)
        for text, count in (("pair", 0), ("(*pair", 1)):
            self.browser.type("#search", text)
            self.assertEqual(len(self.totals()), count, text)

    def test_address_and_history_have_the_whole_view(self):
        self.show()
        browser = self.browser
        steps = [lambda: browser.click("#thread-names div"), lambda: self.stroke_over("#axis", 0.2, 0.9), lambda: browser.click("#zoom-in"),
                 lambda: browser.click("#states label:nth-child(2) input"), lambda: browser.click("#managed"), lambda: browser.click("#no-inline"),
                 lambda: browser.type("#hide", "sys", "Enter"), lambda: browser.click("#inverted"), lambda: browser.click("#flame", 50, 28),
                 lambda: browser.click("#functions th:nth-child(2) button"), lambda: browser.click("#functions tbody tr:nth-child(3)"),
                 lambda: browser.type("#search", "re")]
        views = [self.snapshot()]
        for step in steps:
            step()
            browser.evaluate("document.activeElement.blur()")
            views.append(self.snapshot())
            self.assertNotEqual(views[-1], views[-2])
        self.assertEqual(self.text("#chosen-threads"), "main (100/100)")
        wait_until(lambda: self.address()["search"] == "re")
        browser.reload()
        self.assertEqual(self.snapshot(), views[-1])
        for view in reversed(views[:-1]):
            browser.go(-1)
            self.assertEqual(self.snapshot(), view)
        browser.go(len(steps))
        self.assertEqual(self.snapshot(), views[-1])
        browser.open(browser.evaluate("location.href"))
        self.assertEqual(self.snapshot(), views[-1])

    def test_keyboard_reaches_everything(self):
        self.show()
        press = self.browser.press
        self.tab_to("#waits summary")
        press("Enter")
        self.assertIn("main", self.text("#waits details[open] .stack"))
        self.tab_to("#from")
        press("PageUp", "PageUp", "PageUp", "Tab", "ArrowLeft")
        self.assert_range(1.2, 3.96)
        press("Tab", "ArrowDown", "Enter", "ArrowUp", " ")
        self.assertEqual(self.text("#chosen-threads"), "main (100/100), worker (100/101)")
        self.tab_to("#flame")
        press("ArrowDown", "ArrowDown", "ArrowRight")
        self.assertRegex(self.text("#frame"), r"^fetch · 800 ms")
        press("ArrowLeft", "Enter", "ArrowDown", " ")
        self.assertEqual((self.text("#chosen"), self.frame_at(0.9, 2)[0]), ("lib_draw", "render"))
        self.tab_to("#functions th:nth-child(6) button")
        press("Enter")
        self.tab_to("#functions tr")
        press("Home", "ArrowDown", "Enter")
        self.assertEqual(self.text("#chosen"), "App.Walk")
        self.tab_to("#callers tr")
        press("Enter")
        self.assertEqual(self.text("#chosen"), "App.Run")
        press("Enter", "/", "w")
        self.assertEqual(set(self.totals()), {"App.Walk", "lib_draw"})
        self.assertEqual(self.address()["callees"], "App.Run")

    def test_range_by_mouse_touch_and_typing(self):
        self.show()
        self.stroke_over("#threads canvas", 0.375, 0.625)
        self.assert_range(1.5, 2.5)
        self.assertNotIn("parse", self.totals())
        self.stroke_over("#threads canvas", 0.75, 0.25, self.browser.swipe)
        wait_until(lambda: "App.Run" in self.totals())
        self.assert_range(1, 3)
        self.browser.type("#range", "1999.5ms-2.0025", "Enter")
        self.assertEqual(self.totals(), {"main": "3.5 ms", "render": "3.0 ms", "lib_draw": "3.0 ms", "fetch": "0.5 ms"})
        self.browser.type("#range", "3-2", "Enter")
        self.assertRegex(self.text("#range-hint"), "^not applied")
        self.browser.click("#zoom-to-range")
        self.stroke_over("#axis", 0.25, 0.75)
        self.assertRegex(self.value("#range"), r"^2\.0002\d\d-2\.0017\d\d$")
        self.browser.click("#reset")
        self.assertEqual(self.address(), {})
        box = self.browser.box("#axis")
        self.browser.wheel(box["x"] + box["width"] / 4, box["y"] + 10, -200, with_control=True)
        start, end = map(float, wait_until(lambda: self.address().get("axis")).split("-"))
        self.assert_near(start + (end - start) / 4, 1, 0.01)
        self.assertLess(end - start, 3.9)

    def test_wall_figures_are_the_reports(self):
        self.show()
        self.assertNotIn("idle", self.totals())
        self.assertEqual([cells[1:] for cells in self.cells("#callers")], [["2.00 s", "render"], ["1.00 s", "App.Walk"]])
        self.assertEqual([cells[1:] for cells in self.cells("#callees")], [["500 ms", "sys_fill"]])
        self.assertRegex(self.text("#functions thead"), r"On CPU\s+Runnable\s+Blocked")
        self.browser.click("#sleepers")
        self.assert_as_in_report("profile.sonde")
        self.browser.click("#managed")
        self.assert_as_in_report("profile.sonde", "--managed")
        self.browser.type("#hide", "App", "Enter")
        self.browser.click("#states input")
        self.assert_as_in_report("profile.sonde", "--managed", "--hide", "App", "--state", "off-cpu")
        self.assertEqual(self.totals()["[hidden]"], "400 ms")

    def test_opens_on_managed_frames_as_the_report_does(self):
        self.show("--thread", "worker")
        self.assertNotIn("lib_draw", self.totals())
        self.browser.click("#native")
        self.assertEqual(self.totals()["lib_draw"], "1.00 s")

    def test_name_comes_before_part(self):
        (self.folder / "stacks.folded").write_text("main;abc;b;c 1\nmain;abc;c 2\nmain;b(int);c 4\n")
        for address, names in (("#root=b", {"b", "c"}), ("#root=bc", {"abc", "b", "c"}), ("#hide=b", {"main", "abc", "c"})):
            self.browser.open("about:blank")
            self.show("stacks.folded", address=address)
            self.assertEqual({name.split("(")[0] for name in self.totals()}, names)

    def test_real_program_shaped_folded_and_annotated(self):
        self.sonde("record", "-o", "real.sonde", "-F", 3000, "--", build("call_sites.cc"), 150)
        self.show("real.sonde")
        browser = self.browser
        self.assertRegex(self.frame_at(0.5, 1)[0], r"^A trunk of \d frames")
        self.assertEqual(self.frame_at(0.5, 2)[0], "main")
        browser.click("#flame", 300, 28)
        self.assertEqual(self.frame_at(0.5, 1)[0], "_start")
        options = []
        for action, more in ((lambda: None, []), (lambda: browser.click("#fold-recursion"), ["--fold-recursion"]),
                             (lambda: browser.click("#no-inline"), ["--no-inline"]), (lambda: browser.type("#hide", "libc.so", "Enter"), ["--hide", "libc.so"]),
                             (lambda: browser.type("#root", "p?ng", "Enter"), ["--root", "p?ng"])):
            action()
            options += more
            self.assert_as_in_report("real.sonde", *options)
        self.assertEqual([self.frame_at(0.5, depth)[0][:4] for depth in (1, 2, 3)], ["ping", "pong", "work"])
        self.show("real.sonde", address="#function=outer")
        browser.click("#only-callees")
        self.assert_as_in_report("real.sonde", "--root", "outer")
        self.assert_annotated("outer", "// the rest")
        self.tab_to("#callees tr")
        browser.press("Enter")
        instructions = self.assert_annotated("work", "spin(rounds);")["code"][0]["instructions"]
        self.assertEqual([cells[2] for cells in self.cells("#instructions")[1:]], ["▸ " * each["is_jump_target"] + each["address"] for each in instructions])
        self.tab_to("#lines tr")
        browser.press("Enter")
        self.assertIn("inlined spin", self.text("#instructions [aria-selected=true]"))
        browser.click("#instructions .jump")
        self.assertIn(next(each["jump_target"] for each in instructions if each["jump_target"]), self.text("#instructions :focus"))

    def assert_annotated(self, function, hottest):
        annotation = json.loads(self.sonde("annotate", "real.sonde", function, "--json").stdout)
        share, text = max((float(total[:-1] or 0), text) for _, total, _, text in self.cells("#lines")[1:])
        self.assertIn(hottest, text)
        self.assert_near(share, 100 * max(each["total"] for each in annotation["files"][0]["lines"]) / annotation["total"], 0.11)
        return annotation

    @only_in_matrix
    def test_long_function_is_cut_and_changed_source_is_not_shown(self):
        source = self.folder / "long.c"
        cold = "\tsink++;\n" * 3000
        source.write_text(f"volatile long sink;\nint main(void)\n{{\n{cold}\tfor (long i = 0; i < 200000000; i++) sink += i; // hot\n{cold}}}\n")
        self.execute("gcc", "-O1", "-g", source, "-o", "long")
        self.sonde("record", "-o", "real.sonde", "--", "./long")
        self.show("real.sonde", address="#function=main")
        self.assert_annotated("main", "// hot")
        self.assertIn("only its hottest parts", self.text("#notes"))
        self.assertLess(len(self.cells("#instructions")), 1000)
        source.write_text("// edited\n" + source.read_text())
        self.show("real.sonde", address="#function=main")
        self.assertIn("has changed since", self.text("#lines"))
        self.assertNotIn("sink", self.text("#lines"))

    def test_profile_without_times_has_no_range(self):
        (self.folder / "a.folded").write_text("main;first 3\nmain;second 1\n")
        self.show("a.folded", address="#time=1-2")
        self.assertEqual(self.totals(), {"first": "3", "second": "1", "main": "4"})
        self.assertEqual([self.browser.box(each)["width"] for each in ("#range", "#axis")], [0, 0])

    def test_deep_graph_is_never_blank(self):
        self.execute(BUILD / "tests/make_deep_log", "deep", 300)
        self.show("deep", address="#trunk=1")
        self.assertEqual(self.frame_at(0.1, 3)[0], "recurse")
        box = self.browser.box("#flame")
        self.browser.wheel(box["x"] + 50, box["y"] + 50, 600)
        wait_until(lambda: self.browser.evaluate("document.querySelector('#flame').scrollTop") > 100)
        wait_until(lambda: not self.tooltip())
        self.browser.click("#fold-recursion")
        self.assertEqual([self.frame_at(0.5, depth)[0] for depth in (0, 1)], ["all", "recurse"])
        self.assertGreater(self.colour_at(0.5, 1)[3], 0)

    def test_each_class_has_its_colour_in_both_themes(self):
        self.show()
        places = {"native": (0.1, 3), "kernel": (0.02, 4), "managed": (0.7, 1), "inlined": (0.6, 3), "blocked": (0.4, 3)}
        if self.frame_at(0.6, 3)[0] != "lex":
            places.update(inlined=places["blocked"], blocked=places["inlined"])
        for name, place in places.items():
            self.assertTrue(self.frame_at(*place)[2].startswith(name))
            self.assertIn(name, self.text("#classes"))
        colours = {self.colour_at(*place)[:3] for place in places.values()}
        self.browser.click("#theme")
        self.assertEqual(len(colours | {self.colour_at(*place)[:3] for place in places.values()}), 10)

    @needs_mono
    def test_lanes(self):
        self.mono("gc,counter,sample,output=a.sonde", build("KnownCounts.cs"), 1)
        self.show("a.sonde")

        def names():
            return self.browser.evaluate("[...document.querySelectorAll('.lane-name')].map((each) => each.firstChild.textContent)")

        shown = names()
        self.assertEqual(shown[0], "GC pauses")
        self.tab_to("#lanes .plot")
        self.browser.press("End", "Home")
        self.assertRegex(self.text("#lane-value"), r"^M..or pause of [\d.]+ .s at [\d.]+ s$")
        pause = self.browser.box("#lanes .cursor")
        self.assertRegex(self.tooltip_at(pause["x"] + 1, pause["y"] + 20)[0], "^M..or pause of")
        self.browser.press("Tab", "Enter")
        self.assertEqual(names(), shown[:1] + shown[2:])
        self.browser.press("Tab", "Enter")
        self.assertEqual(names(), shown)
        self.stroke_over("#lanes canvas", 0.25, 0.5)
        start, end = map(float, self.value("#range").split("-"))
        self.assert_near(end / start, 2, 0.05)


@needs("chromium")
class InChromium(Page, KnownLog):
    driver = Browser


@only_in_matrix
@needs("firefox-esr")
class InFirefox(Page, KnownLog):
    driver = Firefox


if __name__ == "__main__":
    main()
