"""perf.data, pprof and folded files, as the tools that write them make them here."""

import collections
import gzip
import json
import os
import pathlib
import re
import shutil
import struct

from support import (IS_X86, KnownLog, Profile, Test, build, main, needs, needs_kernel_events, needs_perf, only_in_matrix,
                     printed_numbers, variants)

PARTS = ("in_thread", "in_child", "after_exec", "first_library", "second_library")


class Imports(Test):
    def report(self, *arguments, **options):
        return json.loads(self.sonde("report", "--json", *arguments, **options).stdout)

    def weights(self, *arguments, key="total", **options):
        weights = collections.Counter()
        for function in self.report(*arguments, **options)["functions"]:
            weights[function["name"]] += function[key]
        return weights

    def write(self, content, name="input"):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def assert_refused(self, words, *arguments):
        self.assertIn(words, self.sonde("report", *arguments, status=2).stderr)

    def assert_same_by_gzip_and_stdin(self, name):
        expected = self.weights(name)
        self.write(gzip.compress((self.folder / name).read_bytes(), 1), "packed")
        self.assertEqual(self.weights("packed"), expected)
        self.assertEqual(self.weights("-", stdin=self.start("cat", name).stdout), expected)


@needs("perf")
@needs_perf
class Perf(Imports):
    def family(self, seconds=0.2):
        shutil.copy(build("family.c", "-fno-omit-frame-pointer"), self.folder)
        libraries = [shutil.copy(build("family.c", "-shared", "-fPIC", f"-DWORK={name}"), self.folder / name) for name in PARTS[3:]]
        return ["./family", seconds, *libraries]

    def perf(self, *arguments, **options):
        return self.execute("perf", "--buildid-dir", self.folder / ".debug", *arguments, **options)

    def perf_record(self, *options, command=None, cache=False):
        """Waiting for BPF's news and filling the cache take longer than the program."""
        return self.perf("record", "-o", "perf.data", "-F", 1000, "--no-bpf-event", *["-N"] * (not cache), *options, "--", *(command or self.family()))

    def assert_agrees_with_perf(self, *options):
        """In the self time of every function that has a symbol."""
        text = self.perf("report", "-i", "perf.data", "--stdio", "--no-children", "--no-inline", "-g", "none", "--sort", "dso,sym").stdout
        theirs = collections.Counter()
        for share, name in re.findall(r"^ +([\d.]+)% +\S+ +\[[.k]\] (\S+)", text.split("# Samples:")[1], re.M):
            theirs[name] += float(share)
        ours = self.weights("perf.data", "--no-inline", *options, key="self")
        self.assertGreater(sum(theirs.values()), 95)
        # Of a function's aliases, the two may choose different ones.
        for name in theirs.keys() & ours.keys() | {name for name in PARTS if name in theirs}:
            self.assert_near(100 * ours[name] / ours.total(), theirs[name], 1, name)
        self.assertGreater(sum(theirs[name] for name in ours), 90)

    def assert_has_all_parts(self, *arguments):
        weights = self.weights(*arguments)
        for name in PARTS:
            self.assert_near(weights[name] / sum(weights[part] for part in PARTS), 0.2, 0.1, name)

    def test_each_kind_of_stack(self):
        for options in variants([[], ["-g"], ["--call-graph", "dwarf,2048"]], [["-g", "-z"], ["--call-graph", "dwarf,2048", "--buildid-mmap"]]):
            with self.subTest(options):
                self.perf_record("-e", "cpu-clock", *options)
                self.assert_has_all_parts("perf.data")
                self.assert_agrees_with_perf()
                profile = Profile(self, "perf.data")
                self.assertNotRegex(profile.report, "Mono|Engine|Warning")
                self.assertEqual(profile.count("in_thread", "inlined_work", "spin"), profile.count("in_thread", "spin"))
                self.assertGreater(profile.share("in_thread", "spin"), 0.1)
                self.assertEqual(profile.share("main", "after_exec") > 0.1, bool(options))
                if "dwarf,2048" in options:
                    self.assertGreater(profile.whole_share(), 0.9)
                    self.assertGreater(profile.share("_start", "main", "call_library", "second_library"), 0.1)
        self.assertEqual(self.weights("perf.data", "--thread", "helper")["in_thread"], self.weights("perf.data")["in_thread"])
        self.assert_same_by_gzip_and_stdin("perf.data")
        annotation = json.loads(self.sonde("annotate", "perf.data", "in_child", "--json").stdout)
        self.assertEqual(sum(each["total"] for each in annotation["code"][0]["instructions"]), annotation["total"])

    def test_compressed_pipe_with_two_events(self):
        with open(self.folder / "perf.data", "wb") as out:
            self.perf("record", "--no-bpf-event", "-z", "-g", "-e", "task-clock", "-e", "page-faults/period=1/", "-o", "-", *self.family(), stdout=out)
        self.assert_has_all_parts("perf.data")
        self.assert_near(self.weights("perf.data", "--event", "page-faults")["touch_pages"], 2000, 10)
        self.assert_refused("one of task-clock", "perf.data", "--event", "cycles")
        self.assert_same_by_gzip_and_stdin("perf.data")
        # Without a build id, it is the file's date that gives the change away.
        shutil.copy(build("family.c", "-O1"), self.folder)
        self.assertNotIn("in_child", self.weights("perf.data"))

    def test_a_rebuilt_binary_gives_no_names(self):
        self.perf_record("-e", "cpu-clock:u", cache=True)
        before = self.weights("perf.data")
        (self.folder / "family").unlink()
        shutil.copy(build("family.c", "-O1"), self.folder)
        self.assertEqual(self.weights("perf.data"), before)
        shutil.rmtree(self.folder / ".debug")
        names = {each["name"] for each in self.report("perf.data")["functions"] if each["module"].endswith("/family")}
        self.assertEqual({name.split("+")[0] for name in names}, {"family"})
        self.assertIn("perf buildid-cache --add", self.sonde("report", "perf.data").stdout)

    def test_cut_file_lost_records_and_diff(self):
        self.perf_record("-e", "cpu-clock", "-g")
        whole = (self.folder / "perf.data").read_bytes()
        start, size = struct.unpack_from("2Q", whole, 40)
        result = self.sonde("report", self.write(whole[:start + size // 2]))
        self.assertIn("cut short", result.stderr)
        self.assertIn("spin", result.stdout)
        self.assert_refused("header is cut", self.write(whole[:60]))
        lost = struct.pack("IHHQQ", 2, 0, 24, 0, 1234)
        self.write(whole[:48] + bytes(8) + whole[56:start + size] + lost)
        self.assertIn("1,234 records were lost", self.sonde("report", "input").stdout)
        self.sonde("record", "-o", "own.sonde", "--", *self.family())
        self.assertIn("spin", self.sonde("diff", "perf.data", "own.sonde").stdout)

    @needs_kernel_events
    def test_kernel_frames(self):
        self.perf_record("-e", "cpu-clock", "--call-graph", "dwarf,2048", command=["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=3000"])
        functions = self.report("perf.data")["functions"]
        self.assertGreater(sum(each["self"] for each in functions if each["kind"] == "kernel") / sum(each["self"] for each in functions), 0.5)
        self.assert_agrees_with_perf()

    def test_perf_map(self):
        if not IS_X86:
            self.skipTest("the toy JIT is for x86-64")
        output = self.perf_record("-e", "cpu-clock:u", command=[build("toy_jit.c"), "late-map", 0.4]).stdout
        self.addCleanup(os.unlink, f"/tmp/perf-{printed_numbers(output)['pid']:.0f}.map")
        self.assertGreater(Profile(self, "perf.data").share("toy_first"), 0.8)

    @only_in_matrix
    def test_counts_read_with_a_group(self):
        self.perf_record("-e", "{cpu-clock,page-faults}:S")
        self.assert_near(self.report("perf.data", "--event", "page-faults")["total"], 2100, 200)


def field(number, value):
    """One field of a protocol buffer."""
    def varint(rest):
        return bytes([rest]) if rest < 128 else bytes([rest & 127 | 128]) + varint(rest >> 7)

    return varint(number << 3) + varint(value % 2**64) if isinstance(value, int) else varint(number << 3 | 2) + varint(len(value)) + value


class Pprof(Imports):
    @needs("go")
    def test_go(self):
        self.execute(build("own_pprof.go"))
        cpu = self.report("cpu.pprof")
        self.assertEqual((cpu["mode"], cpu["unit"]), ("cpu", "ns"))
        weights = self.weights("cpu.pprof")
        self.assertGreater(weights["main.heavy"], weights["main.light"])
        self.assertEqual(self.weights("cpu.pprof", "--thread", "second")["main.light"], weights["main.light"])
        self.assertIn("main.spin", self.weights("cpu.pprof", key="self"))
        self.assertNotIn("main.spin", self.weights("cpu.pprof", "--no-inline"))
        self.assertEqual(self.weights("cpu.pprof", "--event", "samples")["main.heavy"] * cpu["period"], weights["main.heavy"])
        for event, kept, dropped in [("alloc", 300 << 16, 300 << 16), ("live", 100 << 16, 0), ("objects", 300, 300), ("inuse_objects", 100, 0)]:
            weights = self.weights("heap.pprof", "--event", event, key="self")
            # What the runtime allocates to start a collection counts for the function that set that off.
            self.assert_near(weights["main.kept"], kept, kept / 10, event)
            self.assert_near(weights["main.dropped"], dropped, kept / 10, event)
        self.assertEqual(self.report("heap.pprof")["unit"], "bytes")
        self.assert_refused("alloc_objects, alloc_space", "heap.pprof", "--event", "peak")
        self.assert_refused("no times", "cpu.pprof", "--time", "1-2")
        self.assert_refused("cut short", self.write((self.folder / "heap.pprof").read_bytes()[:-100]))

    @needs("go")
    @only_in_matrix
    def test_gperftools_converted(self):
        library = next(pathlib.Path("/usr/lib").glob("*/libprofiler.so.0"), None)
        if not library:
            self.skipTest("gperftools is not installed")
        program = build("known_shares.c")
        seconds = printed_numbers(self.execute(program, env={"LD_PRELOAD": str(library), "CPUPROFILE": "legacy"}).stdout)
        self.assert_refused("pprof -proto", "legacy")
        self.execute("go", "tool", "pprof", "-proto", "-output", "converted", program, "legacy")
        self.assert_near(self.weights("converted")["compute_long"] / self.report("converted")["total"],
                         seconds["compute_long"] / sum(seconds.values()), 0.15)

    def unsymbolized(self, path, build_id, address, location=1, value=5):
        strings = ["", "wait", "milliseconds", str(path), build_id]
        return self.write(field(1, field(1, 1) + field(2, 2)) + field(2, field(1, location) + field(2, value)) +
                          field(3, field(1, 1) + field(2, 0x70000000) + field(4, 0x1000) + field(5, 3) + field(6, 4)) +
                          field(4, field(1, 1) + field(2, 1) + field(3, 0x70000000 - 0x1000 + address)) +
                          b"".join(field(6, text.encode()) for text in strings))

    def test_locations_without_symbols(self):
        program = build("family.c", "-O1")
        address = int(re.search(r"(\w+) t in_child", self.execute("nm", program).stdout)[1], 16)
        build_id = re.search(r"Build ID: (\w+)", self.execute("readelf", "-n", program).stdout)[1]
        self.assertEqual(self.weights(self.unsymbolized(program, build_id, address))["in_child"], 5_000_000)
        for other in ("", "0123456789"):
            self.assertEqual(self.weights(self.unsymbolized(program, other, address)), {f"family+{address:#x}": 5_000_000})
        self.assert_refused("damaged", self.unsymbolized(program, "", address, location=2))
        self.assert_refused("negative", self.unsymbolized(program, "", address, value=-1))


class OwnExports(KnownLog, Imports):
    def test_pprof_reads_back(self):
        self.sonde("export", "profile.sonde", "-o", "own.pb.gz")
        self.assertEqual(self.weights("own.pb.gz"), self.weights("profile.sonde"))
        threads = [[(each["name"], each["tid"], each["total"], each["blocked"]) for each in self.report(name, "--threads")["threads"]]
                   for name in ("own.pb.gz", "profile.sonde")]
        self.assertCountEqual(*threads)
        self.sonde("diff", "own.pb.gz", "profile.sonde")

    def test_folded_reads_back_and_exports(self):
        self.sonde("export", "profile.sonde", "-o", "own.folded")
        self.assertCountEqual(Profile(self, "own.folded").stacks, Profile(self, "profile.sonde").stacks)
        self.assertIn("export both as folded", self.sonde("diff", "own.folded", "profile.sonde", status=2).stderr)
        for ending in ("html", "svg", "pb.gz", "speedscope.json", "json"):
            self.sonde("export", "own.folded", "-o", f"again.{ending}")
        self.assertEqual(self.weights("again.pb.gz"), self.weights("own.folded"))


class Folded(Imports):
    CLEAN = "main;parse;operator new(unsigned long) 30\nmain;größe 12\nmain;parse 8\nmain;größe 1\n"

    def test_as_people_save_it(self):
        clean = self.sonde("report", self.write(self.CLEAN)).stdout
        self.assertEqual(self.weights("input"), {"main": 51, "parse": 38, "operator new(unsigned long)": 30, "größe": 13})
        self.assertNotRegex(clean, r"\d m?s\b|CPU|Mono")
        self.assert_same_by_gzip_and_stdin("input")
        for content in [self.CLEAN.replace("\n", "\r\n"), self.CLEAN.replace("\n", "\r"), self.CLEAN.encode("utf-8-sig"),
                        self.CLEAN.replace("\n", "\r\n").encode("utf-16"), self.CLEAN.rstrip(), self.CLEAN.replace("\n", " \n\n  "),
                        re.sub(r" (\d+)\n", r"\t\1.0\n", self.CLEAN), "\n# of run 3\n" + self.CLEAN, self.CLEAN.replace(";", "; ")]:
            self.assertEqual(self.sonde("report", self.write(content)).stdout, clean, content)

    def test_fractions_and_two_counts(self):
        self.assertEqual(self.report(self.write("a;b 0.25\na 2\n"))["unit"], "thousandths")
        self.assertEqual(self.weights("input"), {"a": 2250, "b": 250})
        self.assertEqual(self.weights(self.write("a;b 3 0\na;c 1 7\n")), {"a": 7, "c": 7})
        self.assertEqual(self.weights("input", "--event", "before"), {"a": 4, "b": 3, "c": 1})
        self.assertEqual(self.weights("input", "--event", "counts"), {"a": 7, "c 1": 7})
        self.assertEqual(self.weights(self.write("worker 1 5\nmain 2\n")), {"worker 1": 5, "main": 2})
        self.assertEqual(self.weights(self.write(" 3\nmain 2\n")), {"[unknown]": 3, "main": 2})

    def test_annotations_and_lines(self):
        self.write("run_[j];add_[i];read;vfs_read_[k] 4\nwork (app.py:3) 1\nwork (app.py:4) 2\n")
        kinds = {each["name"]: each["kind"] for each in self.report("input")["functions"]}
        self.assertEqual(kinds, {"run": "managed", "add": "managed", "read": "native", "vfs_read": "kernel", "work (app.py)": "native"})
        self.assertNotIn("add", self.weights("input", "--no-inline"))
        lines = {each["line"]: each["self"] for each in self.report("input", "--lines")["lines"] if each["file"] == "app.py"}
        self.assertEqual(lines, {3: 1, 4: 2})

    def test_faults_name_their_line(self):
        for line, words in [("a;b", "line 3 does not end in"), ("a;b 1,234", "line 3 ends in '1,234'"), ("a -4", "line 3 has the count -4"),
                            ("a 1e30", "more than 2^54"), ("a;" * 100_001 + " 1", "line 3 has more than 100,000 frames"),
                            ("a" * (17 << 20) + " 1", "line 3 is longer")]:
            self.assert_refused(words, self.write(f"a 1\r\n\n{line}\n"))
        os.truncate(self.folder / "input", 2 << 30)
        self.assert_refused("more than 1 GB", "input")

    @needs("py-spy")
    @only_in_matrix
    def test_py_spy(self):
        self.write("def work():\n    for i in range(20_000_000):\n        i * i\nwork()\n", "app.py")
        self.execute("py-spy", "record", "-f", "raw", "-o", "spied", "--", "python3", "app.py", status=None)
        self.assertGreater(Profile(self, "spied").share("work (app.py)"), 0.7)


if __name__ == "__main__":
    main()
