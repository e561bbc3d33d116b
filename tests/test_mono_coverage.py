"""The coverage profiler and `sonde coverage`, against counts that Covered.cs states and against Mono's own."""

import json
import re
from xml.etree import ElementTree

from support import TESTS, Test, build, main, needs, needs_mono, needs_stock_profiler

SOURCE = TESTS / "programs/Covered.cs"


def marked(comment):
    return [number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if comment in line]


class Covering(Test):
    def cover(self, options="", *arguments, flags=(), status=3, program=None):
        output = self.fresh_log(".xml")
        self.result = self.mono(f"output={output},{options}", *flags, program or build("Covered.cs", "-debug"), *arguments,
                                module="sonde_coverage", status=status)
        return output

    def filtered(self, data):
        (self.folder / "filter").write_bytes(data)
        return "covfilter-file=filter"

    def own(self, *arguments, **options):
        return self.cover(self.filtered(b"+[Covered]"), *arguments, **options)

    def lines(self, *files):
        return {int(line): int(count) for line, count in re.findall(r"^DA:(\d+),(\d+)", self.sonde("coverage", "--format=lcov", *files).stdout, re.M)}


@needs_mono
class Module(Covering):
    @needs_stock_profiler
    def test_equals_stock_statement_by_statement(self):
        def own_part(path):
            root = ElementTree.parse(path).getroot()
            methods = [(sorted(each.attrib.items()), [statement.attrib for statement in each]) for each in root.iterfind("method[@assembly='Covered']")]
            classes = [(each.get("name"), each.get("method-count")) for each in root.iterfind("class") if re.match(r"App|<>__AnonType0<.*twice", each.get("name"))]
            return sorted(methods, key=str), sorted(each for each in classes if not each[0].startswith("Apple")), \
                [root.find("assembly[@name='Covered']").get(name) for name in ("guid", "filename", "method-count")]

        for program in (build("Covered.cs", "-debug"), build("Covered.cs")):
            self.execute("mono", "--profile=coverage:output=stock.xml", program, status=3)
            self.assertEqual(own_part(self.cover(program=program)), own_part(self.folder / "stock.xml"))
            self.assertEqual((self.result.stdout, self.result.stderr), ("ok\n", ""))

    def test_totals(self):
        root = ElementTree.parse(self.own()).getroot()
        totals = {each.get("name"): (int(each.get("full")), int(each.get("partial"))) for each in root if each.tag != "method"}
        self.assertEqual(totals["App.Net.Socket"], (1, 0))
        self.assertEqual(totals["App.Box<T>"], (1, 0))
        self.assertEqual(totals["App.Box<System.String>"], (0, 0))
        self.assertEqual(totals["App.Covered"][1], 2)
        definitions = [value for name, value in totals.items() if name.startswith(("App", "<>")) and not re.search(r"System|App.Point>|T_REF", name)]
        self.assertEqual(totals["Covered"], tuple(map(sum, zip(*definitions))))

    def test_counts_however_it_ends(self):
        for how, status, flags in (("", 3, ["-O=-aot"]), ("throw", 1, []), ("exit", 7, []), ("native", 8, [])):
            with self.subTest(how):
                lines = self.lines(self.cover("", how, flags=flags, status=status))
                for count in (0, 3, 4, 7):
                    self.assertEqual([lines[line] for line in marked(f"runs {count} times")], [count])

    def test_counts_of_unloaded_domains_are_kept(self):
        lines = self.lines(self.own("domains"))
        self.assertEqual([lines[line] for line in marked("Net.Socket.Open();") + marked("class Socket")], [3, 4])

    def test_inlining_and_finalizers_lose_no_counts(self):
        for options in ("", self.filtered(b"+[Covered]App.Net")):
            self.assertEqual(self.lines(self.cover(options, flags=["-O=-aot"]))[marked("class HttpClient")[0]], 3)
        self.assertEqual(self.lines(self.own())[marked("at shutdown")[0]], 1)

    def test_precompiled_code_is_warned_of(self):
        program = build("Covered.cs", "-debug", "-define:PRECOMPILED")
        self.execute("mono", "--aot", program)
        self.own(program=program)
        self.assertIn("-O=-aot", self.result.stderr)

    def test_awkward_paths_are_escaped(self):
        source = self.folder / "a\"<&'b.cs"
        source.write_bytes(SOURCE.read_bytes())
        self.execute("mcs", "-debug", "-unsafe", "-out:Covered.exe", source)
        output = self.own(program="Covered.exe")
        self.assertIn(str(source), {each.get("filename") for each in ElementTree.parse(output).iterfind("method")})
        self.assertIn(source.name, {each.get("filename") for each in ElementTree.fromstring(self.sonde("coverage", output, "--format=cobertura").stdout).iter("class")})

    def test_options_and_outputs(self):
        program, options = build("Covered.cs", "-debug"), self.filtered(b"+[Covered]")
        self.assertIn("covfilter-file", self.mono("help", program, module="sonde_coverage").stdout)
        for output, pattern in (("", "coverage.xml"), ("output=+log", "log.*"), ("output=|cat >piped", "piped")):
            self.mono(f"{options},{output}", program, module="sonde_coverage", status=3)
            self.assertTrue(self.lines(*self.folder.glob(pattern)))
        self.assertIn("</coverage>", self.mono(f"{options},output=#1", program, module="sonde_coverage", status=3).stdout)
        self.assertIn("no/where", self.mono("output=no/where", program, module="sonde_coverage", status=1).stderr)
        self.assertIn("incomplete", self.mono("output=/dev/full", program, module="sonde_coverage", status=3).stderr)
        self.assertIn("did you mean 'covfilter-file'", self.mono("covfilterfile=x", program, module="sonde_coverage", status=3).stderr)
        self.assertIn("--aot", self.mono("", "--aot", program, module="sonde_coverage", status=1).stderr)


@needs_mono
class Filters(Covering):
    def classes(self, data):
        names = {each.get("name") for each in ElementTree.parse(self.cover(self.filtered(data))).iterfind("class")}
        return names & {"App.Covered", "App.Net.Socket", "App.Net.Http.HttpClient", "System.String"}

    def test_later_line_brings_a_class_back_however_the_file_was_saved(self):
        text = "# a comment\r\n\r\n  - [Covered] App.Net \t\r\n+[Covered]App.Net.Http.HttpClient  # back\r\n-[mscorlib]"
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
            self.assertEqual(self.classes(text.encode(encoding)), {"App.Covered", "App.Net.Http.HttpClient"}, encoding)

    def test_plus_lines_alone_select(self):
        self.assertEqual(self.classes(b"+[Covered]App.Net\n"), {"App.Net.Socket", "App.Net.Http.HttpClient"})

    def test_errors_name_the_line_or_the_file(self):
        for options, expected in ((self.filtered(b"+[A]B\nApp.Net\n"), "'filter': line 2: 'App.Net'"), ("covfilter-file=absent", "'absent': No such file")):
            self.cover(options, status=1)
            self.assertEqual(self.result.stdout, "")
            self.assertIn(expected, self.result.stderr)


@needs_mono
class Command(Covering):
    def test_runs_are_merged(self):
        first, second = self.own(), self.own("other")
        [line] = marked("runs on request")
        self.assertEqual([self.lines(*files)[line] for files in ([first], [first, second], [second, second])], [0, 1, 2])
        self.assertEqual(self.lines(first, second)[marked("runs 4 times")[0]], 8)
        self.assertIn("different builds", self.sonde("coverage", first, self.own(program=build("Covered.cs", "-debug", "-optimize-")), status=2).stderr)

    def test_summary_and_threshold(self):
        output = self.cover()
        report = json.loads(self.sonde("coverage", output, "--json").stdout)
        self.assertEqual([each["name"] for each in report["assemblies"]], ["Covered"])
        for table in ("assemblies", "classes", "files"):
            self.assertEqual(sum(each["statements"]["all"] for each in report[table]), report["total"]["statements"]["all"])
        self.assertRegex(self.sonde("coverage", output).stdout, r"100.0% 1/1 +100.0% 1/1 .* App.Net.Socket\n(?s:.*)Covered.cs\n(?s:.*)Total")
        percent = 100 * report["total"]["statements"]["run"] / report["total"]["statements"]["all"]
        self.sonde("coverage", output, "--fail-under", percent - 0.01)
        self.assertIn("under", self.sonde("coverage", output, "--fail-under", f"{percent + 0.01}%", status=1).stderr)
        self.assertIn("-debug", self.sonde("coverage", self.own(program=build("Covered.cs"))).stderr)

    @needs("genhtml")
    def test_genhtml_and_cobertura_agree(self):
        output = self.own()
        lines = self.lines(output)
        run = sum(count > 0 for count in lines.values())
        self.sonde("coverage", output, "-o", "lcov.info")
        result = self.execute("genhtml", "-o", "html", "lcov.info")
        self.assertIn(f"({run} of {len(lines)} lines)", result.stdout)
        self.assertEqual(result.stderr, "")
        self.sonde("coverage", output, "-o", "cobertura.xml")
        root = ElementTree.parse(self.folder / "cobertura.xml").getroot()
        self.assertEqual((root.get("lines-covered"), root.get("lines-valid")), (str(run), str(len(lines))))
        self.assertEqual({int(each.get("number")): int(each.get("hits")) for each in root.iterfind("packages/package/classes/class/lines/line")}, lines)

    def test_bad_input(self):
        whole = self.own().read_bytes()
        for data, expected in ((b"", "empty"), (whole[:-200], "cut short"), (b"<html/>", "not Mono's"), (b"\x7fELF", "not XML"),
                               (b'<!DOCTYPE a [<!ENTITY b "c">]><coverage version="0.3"/>', "DOCTYPE"),
                               (whole.replace(b'counter="', b'counter="x'), "no number"), (b'<coverage version="0.3">' + b"<a>" * 9999, "too deep")):
            (self.folder / "bad.xml").write_bytes(data)
            self.assertRegex(self.sonde("coverage", "bad.xml", status=2).stderr, f"bad.xml.*{expected}")
        self.assertIn("coverage.xml", self.sonde("coverage", status=2).stderr)


if __name__ == "__main__":
    main()
