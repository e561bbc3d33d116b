"""`record --heap`, against programs whose allocations are known."""

import collections
import contextlib
import glob
import json
import os
import re
import signal
import subprocess
import sys

from browser import Browser
from support import PREFIX, SONDE, Profile, Test, build, main, needs, only_in_matrix, variants

MB, PAGE = 10**6, 4096
EVERY = ["--heap-interval", "1"]
LIBRARIES = {name: next(iter(glob.glob(f"/usr/lib/*/lib{name}.so.?")), None) for name in ("jemalloc", "tcmalloc_minimal", "mimalloc")}
FORMS = {**{f"by_{name}": 1000 for name in ("malloc calloc realloc reallocarray posix_memalign memalign valloc strdup new new_array "
                                             "new_nothrow").split()}, "by_aligned_alloc": 1024, "by_new_aligned": 512}


class Heap(Test):
    def record_heap(self, *command, options=(), **run_options):
        command = command if os.path.sep in str(command[0]) or command[0] in ("env", "java", "sh") else (build("heap.cc"), *command)
        return self.record(*command, options=["--heap", *options], **run_options)

    def sums(self, profile, event, *options):
        """By function, with its callees."""
        sums = collections.Counter()
        for frames, count in Profile(self, profile.log, "--event", event, *options).stacks:
            sums.update({frame: count for frame in frames})
        return sums

    def summary(self, profile, *options):
        return json.loads(self.sonde("report", profile.log, "--json", *options).stdout)["heap"]


class Allocators(Heap):
    def check_forms(self, *command):
        profile = self.record_heap(*command, "forms", options=EVERY)
        allocated, objects, live = (self.sums(profile, event) for event in ("alloc", "objects", "live"))
        self.assertEqual({name: (objects[name], allocated[name], live[name]) for name in [*FORMS, "by_growing"]},
                         {**{name: (100, 100 * size, 10 * size) for name, size in FORMS.items()}, "by_growing": (2, 4000, 3000)})
        self.assertNotIn("Missing", profile.report)

    def test_each_form_counts_once_in_glibc(self):
        self.check_forms(build("heap.cc"))

    def test_each_form_counts_once_in_other_allocators(self):
        for name, library in LIBRARIES.items():
            with self.subTest(name):
                if not library:
                    self.skipTest(f"lib{name} is not installed")
                self.check_forms("sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{library}" exec "$@"', "sh", build("heap.cc"))
                for flags in variants([], [("-Wl,-z,now", "-fno-plt"), ("-no-pie", "-fno-pie")]):
                    self.check_forms(build("heap.cc", "-Wl,--no-as-needed", library, *flags))

    def test_allocator_that_a_script_preloads(self):
        library = next(filter(None, LIBRARIES.values()), None) or self.skipTest("no other allocator is installed")
        self.check_forms("env", f"LD_PRELOAD={library}", build("heap.cc"))
        profile = self.record_heap("sh", "-c", f'LD_PRELOAD="{library}:$LD_PRELOAD" exec "$@"', "sh", build("heap.cc"), "forms")
        self.assertRegex(profile.report, "Missing .*comes before sonde's hooks")

    def test_mappings_keep_dlerror_and_count_through_libcs_handle(self):
        profile = self.record_heap(build("heap_loader.c", "-ldl"), options=EVERY)
        self.assertIn("libmissing.so", profile.stdout)
        live = self.sums(profile, "live")
        self.assertEqual([live[name] // PAGE for name in ("unmapped_by_handle", "mapped_by_handle")], [0, 1000])

    @only_in_matrix
    def test_suppression_of_a_sanitizer_still_matches(self):
        (self.folder / "known").write_text("leak:at_last\n")
        self.record_heap(build("heap.cc", "-fsanitize=address"), "hold", 20, env={"LSAN_OPTIONS": f"suppressions={self.folder}/known"})

    def test_shares_of_tiny_and_huge_blocks(self):
        truth = {"tiny": 300 * MB, "small": 600 * MB, "near_interval": 900 * MB, "huge": 1200 * MB}
        for library in variants([None], filter(None, LIBRARIES.values())):
            with self.subTest(library):
                profile = self.record_heap(build("heap.cc", *(["-Wl,--no-as-needed", library] if library else [])), "sizes")
                sums = self.sums(profile, "alloc")
                self.assert_near(sums["main"] / sum(truth.values()), 1, 0.05)
                for name, size in truth.items():
                    self.assert_near(sums[name] / sums["main"], size / sum(truth.values()), 0.03, name)
                self.assertEqual(self.sums(profile, "live")["main"], 0)
                self.assertGreater(profile.count("tiny"), 0, "CPU time is in the same log")

    def test_mappings(self):
        profile = self.record_heap("mappings", options=EVERY)
        allocated, live = self.sums(profile, "alloc"), self.sums(profile, "live")
        for name, expected in {"with_hole": (100, 70), "reserved": (50, 30), "moved": (210, 200), "of_file": (0, 0)}.items():
            self.assertEqual((allocated[name] // PAGE, live[name] // PAGE), expected, name)

    def test_no_free_is_lost_between_threads(self):
        profile = self.record_heap("contended", options=EVERY)
        self.assertEqual(self.sums(profile, "objects")["hand_over"], 160000)
        self.assertEqual(self.sums(profile, "live")["hand_over"], 6400)

    @needs("heaptrack", "heaptrack_print")
    def test_counts_equal_those_of_heaptrack(self):
        command = ["sqlite3", ":memory:", "create table t(a); insert into t select randomblob(value) from generate_series(1, 2000)"]
        self.execute("heaptrack", "-o", "theirs", *command)
        self.execute("heaptrack_print", *self.folder.glob("theirs*"), "--flamegraph-cost-type", "allocations", "-F", "theirs.folded")
        lines = (self.folder / "theirs.folded").read_text().splitlines()
        ours = self.sums(self.record_heap("env", *command, options=EVERY), "objects")
        for function in ("sqlite3_step", "sqlite3_prepare_v2"):
            theirs = sum(int(line.rsplit(" ", 1)[1]) for line in lines if re.search(rf"\b{function}\b", line))
            self.assertGreater(theirs, 20)
            self.assertEqual(ours[function], theirs, function)

    @needs("rustc")
    def test_rust(self):
        profile = self.record_heap(build("heap.rs"), options=EVERY)
        self.assertEqual([self.sums(profile, "live")[name] for name in ("leak_boxes", "drop_vectors")], [100000, 0])
        self.assertEqual(self.sums(profile, "alloc")["drop_vectors"], 800000)

    def test_allocator_that_is_linked_in_is_named(self):
        for flags, message in ((["-static"], "was not recorded"), (["-DOWN_MALLOC"], "has a malloc of its own linked in")):
            with self.subTest(message):
                profile = self.record_heap(build("heap.cc", *flags), "forms")
                self.assertRegex(self.sonde("report", profile.log, "--event", "live").stdout, rf"Missing .*heap ({message}|could not)")

    def test_nothing_is_wrapped_without_the_flag(self):
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", PREFIX / "lib/libsonde-agent.so"], text=True)
        self.assertIn(" mprotect", symbols)
        self.assertNotRegex(symbols, r"alloc|free|mmap|munmap")
        profile = self.record("cat", "/proc/self/maps")
        self.assertNotIn("heap-lib", profile.stdout)
        self.assertIn("record with --heap", self.sonde("report", profile.log, "--event", "live", status=2).stderr)


class Time(Heap):
    def test_live_and_peak(self):
        profile = self.record_heap("phases")
        names = ("throughout", "at_first", "for_a_moment", "at_last")
        summary = self.summary(profile)
        before_peak = f"-{summary['peak_time'] / 1e9 - 0.25:.3f}"
        for event, options, expected in (("live", [], [10, 0, 0, 15]), ("peak", [], [10, 0, 40, 0]), ("alloc", [], [10, 20, 40, 15]),
                                         ("live", ["--time", before_peak], [10, 20, 0, 0]), ("peak", ["--time", before_peak], [10, 20, 0, 0])):
            sums = self.sums(profile, event, *options)
            self.assertEqual([round(sums[name] / MB) for name in names], expected, (event, options))
        self.assert_near(summary["peak"] / MB, 50, 1)
        self.assertGreater(summary["rss"]["heap"] / summary["rss"]["bytes"], 0.7)
        self.assertRegex(profile.report, r"the live heap explains [\d.]+%")
        self.assertIn("No stack's live bytes keep growing", profile.report)

    def test_slow_leak_beside_churn_is_ranked_first(self):
        profile = self.record_heap("leak", options=["--wall"])
        self.assertEqual([each["stack"][0] for each in self.summary(profile)["growing"]], ["slow_leak"])
        self.assertRegex(profile.report, r"keep growing\n.* slow_leak")

    def test_threads_fork_and_exec(self):
        profile = self.record_heap("family")
        live, allocated = self.sums(profile, "live"), self.sums(profile, "alloc")
        names = ("throughout", "in_thread", "in_child", "before_exec", "at_last")
        self.assertEqual([round(live[name] / MB) for name in names], [10, 11, 13, 0, 15])
        self.assertEqual([round(allocated[name] / MB) for name in names], [10, 23, 13, 14, 15])

    def test_killed_program(self):
        profile = self.record_heap("killed", status=None)
        self.assertEqual(round(self.sums(profile, "live")["at_last"] / MB), 300)
        self.assertEqual(self.summary(profile)["growing"][0]["stack"][0], "at_last")

    def test_each_rotated_log_has_all_that_is_live(self):
        self.sonde("record", "--heap", "--rotate", "0.15s", "-o", "part.sonde", "--", build("heap.cc"), "phases")
        logs = sorted(self.folder.glob("part-*.sonde"), key=lambda path: path.stat().st_mtime_ns)
        self.assertGreater(len(logs), 2)
        live = self.sums(Profile(self, logs[-1]), "live")
        self.assertEqual([round(live[name] / MB) for name in ("throughout", "at_first", "at_last")], [10, 0, 15])
        self.assertRegex(self.sonde("report", *logs, "--event", "alloc").stdout, r"8[56]\.\d MB allocated")
        self.assertIn("give only the log", self.sonde("report", *logs, "--event", "live", status=2).stderr)

    @only_in_matrix
    def test_stalled_collector_ends_the_heap_and_not_the_program(self):
        script = f"echo $PPID; read line; {build('heap.cc')} contended; echo done"
        recorder = self.start(SONDE, "record", *EVERY, "-o", log := self.fresh_log(), "--", "sh", "-c", script, stdin=subprocess.PIPE)
        collector = int(recorder.stdout.readline())
        os.kill(collector, signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        self.assertEqual(recorder.stdout.readline(), "done\n")
        os.kill(collector, signal.SIGCONT)
        self.finish(recorder)
        self.assertIn("ends early", Profile(self, log).report)


class Outputs(Heap):
    def test_diff_gates_on_bytes(self):
        some, more = (self.record_heap("hold", size, options=["-r", "3"]).log for size in (20, 26))
        # A C++ program would have a sample in libstdc++ now and then.
        none = self.record_heap("/bin/true", options=["-r", "3"]).log
        for before, after, status in ((some, some, 0), (some, more, 1), (more, some, 0), (none, some, 1), (none, none, 0)):
            for event in ("alloc", "live", "peak") if after == more else ("live",):
                result = self.sonde("diff", before, after, "--event", event, "--fail-above", 10, status=status)
                self.assertRegex(result.stdout, r"FAILS +at_last" if status else "passed")

    @needs("go")
    def test_pprof_has_four_types(self):
        self.sonde("export", self.record_heap("forms", options=EVERY).log, "--event", "live", "-o", "heap.pb.gz")
        for kind, value in (("alloc_objects", "100"), ("alloc_space", "100000B"), ("inuse_objects", "10"), ("inuse_space", "10000B"), ("", "10000B")):
            options = [f"-sample_index={kind}"] * bool(kind) + ["-unit=B"] * value.endswith("B")
            top = self.execute("go", "tool", "pprof", "-top", "-nodefraction=0", *options, "heap.pb.gz").stdout
            self.assertRegex(top, rf"(?m)^ *{value} .* by_calloc$")

    @needs("chromium")
    def test_page_plots_live_bytes(self):
        # One time in eight, libstdc++'s 72 KB would be a sample that stands for 0.56 MB.
        self.sonde("export", self.record_heap("hold", 30, options=EVERY).log, "--event", "peak", "-o", "page.html")
        with contextlib.closing(Browser(self.folder)) as browser:
            browser.open((self.folder / "page.html").as_uri())
            self.assertRegex(browser.text("#lanes"), r"^Live bytes\nup to (29\.[5-9]|30(\.[0-4])?) MB\s+×\s+RSS\nup to \d")
            label, plot = browser.box(".lane-name"), browser.box("#lanes canvas")
            self.assertLessEqual(label["right"], plot["left"])
            self.assertRegex(browser.text("#functions"), r"30(\.\d)? MB")

    def test_refusals(self):
        for options, message in ((["-p", os.getpid()], "from the start"), (["--engine", "ring", "true"], "needs the agent"),
                                 (["-o", "a.mlpd", "true"], ".sonde log"), (["--heap-interval", "0", "true"], "such as 4096 or 64K")):
            self.assertIn(message, self.sonde("record", "--heap", *options, status=125).stderr)


class Runtimes(Heap):
    def test_script_frames(self):
        code = "import time\ndef grow(): return bytes(10**7)\ntime.sleep(0.1)\nkept = [grow() for _ in range(5)]\ntime.sleep(0.1)"
        stacks = Profile(self, self.record_heap(sys.executable, "-c", code).log, "--event", "peak")
        self.assertEqual(round(stacks.count("py::<module>", "py::grow") / MB), 50)

    @needs("javac")
    def test_java_objects_by_class_and_stack(self):
        profile = self.record_heap("java", "-Xmx256m", "-cp", build("Allocates.java"), "Allocates")
        if "JDK 11 or later" in profile.report:
            self.skipTest("this JDK cannot sample its allocations")
        allocated, live = (Profile(self, profile.log, "--event", event) for event in ("alloc", "live"))
        self.assert_near(allocated.count("Allocates.main", "Allocates.arrays", "new long") / (3000 * MB), 1, 0.07)
        self.assert_near(allocated.count("Allocates.main", "Allocates.points", "new Allocates$Point") / (960 * MB), 1, 0.12)
        self.assertEqual(round(live.count("Allocates.keep", "new byte") / MB), 50)
        self.assertLess(live.count("Allocates.arrays"), 5 * MB)
        self.assertLess(live.total, 100 * MB, "the Java heap's mapping is not counted as well")


if __name__ == "__main__":
    main()
