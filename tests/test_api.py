"""sonde.h, in a program by itself and under `sonde record`; and the examples."""

import json
import os
import re

from support import PREFIX, SONDE, TESTS, Profile, Test, build, library_flags, main, needs, needs_perf, only_in_matrix, printed_numbers

EXAMPLES = TESTS.parent / "examples"
WITH_SONDE = {"PATH": f"{SONDE.parent}:{os.environ['PATH']}"}


def api(*flags):
    return build("api.c", *library_flags(), *flags)


class ApiTest(Test):
    def alone(self, *command, options=None, log="profile.sonde"):
        result = self.execute(*command, env={"OPTIONS": options} if options else {})
        self.assertEqual(result.stderr, "")
        profile = Profile(self, self.folder / log)
        profile.stdout = result.stdout
        return profile

    def both_ways(self, scenario, is_wall=False):
        yield "by itself", self.alone(api(), scenario, options="sample-real" if is_wall else None)
        yield "under record", self.record(api(), scenario, options=["--paused", *(["--wall"] * is_wall)])

    def json(self, *arguments):
        return json.loads(self.sonde("report", "--json", *arguments).stdout)


class Profiles(ApiTest):
    def test_only_what_is_between_start_and_stop_and_not_paused(self):
        for is_wall in (False, True):
            for way, profile in self.both_ways("starts_pauses_and_stops", is_wall):
                with self.subTest(way, wall=is_wall):
                    self.assert_near(profile.count("main", "kept") - profile.count("kept", "[waiting for a CPU]"), 400, 60)
                    self.assertEqual(profile.count("left_out") - profile.count("left_out", "[waiting for a CPU]"), 0)
                    self.assertLess(profile.count("blocked"), 20)
                    self.assertIn("Paused", profile.report)
                    self.assert_near(profile.number("used (#%)"), 100, 20)

    def test_pauses_shorter_than_a_period(self):
        profile = self.record(api(), "pauses_often", options=["--paused"])
        self.assertEqual(profile.count("left_out"), 0)
        self.assert_near(profile.total, 300, 130)

    def test_a_pause_holds_for_every_process(self):
        profile = self.record(api(), "resumes_for_a_child", options=["--paused"])
        self.assertEqual(profile.count("left_out"), 0)
        self.assert_near(profile.count("kept"), 200, 30)

    def test_many_profiles_leak_nothing(self):
        profile = self.alone(api(), "starts_many_times", log="even.sonde")
        used = printed_numbers(profile.stdout)
        for name in ("descriptors", "threads", "timers"):
            self.assertEqual(used[f"{name}60"], used[f"{name}20"], name)
        self.assert_near(used["mappings60"], used["mappings20"], 6)
        self.assertLess(used["heap60"] - used["heap20"], 100_000)
        self.assertEqual(profile.count("left_out"), 0)
        # The thousands of waits before this profile must not count against its clock.
        self.assertNotIn("switched so often", profile.report)
        self.assert_near(profile.count("main", "kept"), 200, 30)
        self.assertGreater(profile.count("work_until_told", "inner_work"), 10)
        self.assertEqual([region["path"] for region in self.json(profile.log)["regions"]], ["last"])
        self.assertIn("Wall-clock", Profile(self, self.folder / "odd.mlpd").report)

    def test_leak_sanitizer_finds_nothing(self):
        self.execute(api("-fsanitize=address"), "starts_many_times", timeout=120)

    def test_a_forked_child_has_a_profile_of_its_own(self):
        self.assertIn("another process is writing", self.execute(api(), "forks_and_starts_again").stderr)
        parent, child = (Profile(self, log) for log in sorted(self.folder.glob("parent.sonde*")))
        self.assertEqual((parent.count("inner_work"), child.count("outer_work")), (0, 0))
        self.assert_near(parent.count("main", "outer_work"), 200, 30)
        self.assert_near(child.count("main", "inner_work"), 200, 30)

    def test_its_threads_hold_up_neither_fork_nor_the_end(self):
        for scenario, output in (("forks_and_exits_with_a_lock_held", "checkpoint 0.000000\n"), ("ends_with_its_last_thread", "finished")):
            for way, profile in self.both_ways(scenario):
                self.assertEqual(profile.stdout, output, way)
                self.assertNotIn("Warning", profile.report)

    def test_errors_and_structs_of_other_sizes(self):
        profile = self.alone(api(), "refuses_what_is_wrong", log="a,b.sonde")
        self.assertEqual(profile.count("left_out"), 0)
        self.assert_near(profile.count("kept"), 200, 40)


class Regions(ApiTest):
    def test_counts_times_filters_and_groups(self):
        for way, profile in self.both_ways("has_regions"):
            with self.subTest(way):
                regions = {region["path"]: region for region in self.json(profile.log, "--by", "region")["regions"]}
                self.assertEqual({path: region["count"] for path, region in regions.items()},
                                 {"main": 10, "main/inner": 10, "other ?<thread>": 10, "other ?<thread>/inner": 10, "brief": 100_000})
                self.assert_near(regions["main"]["self"], 1e8, 4e7)
                self.assert_near(regions["main"]["total"], 3e8, 5e7)
                self.assertGreaterEqual(regions["main/inner"]["elapsed"], 3e8)
                self.assertGreaterEqual(regions["main"]["elapsed"], regions["main/inner"]["elapsed"] + 1e8)
                self.assertRegex(profile.report, r"Count +Elapsed +Region\n(.*\n)*.* 10 .* main/inner\n")
                chosen = Profile(self, profile.log, "--region", "main", "--by", "region")
                self.assert_near(chosen.total, regions["main"]["total"] / 1e6, 2)
                self.assertEqual(chosen.count("[region main]"), chosen.total)
                self.assertEqual(chosen.count("[region inner]", "inner_work"), chosen.count("inner_work"))
                self.assertEqual(chosen.count("[region inner]", "outer_work") + chosen.count("kept"), 0)
        self.assertIn("no region matches", self.sonde("report", profile.log, "--region", "set-up", status=2).stderr)

    def test_waits_belong_to_their_region(self):
        for way, profile in self.both_ways("has_regions", is_wall=True):
            with self.subTest(way):
                regions = {region["path"]: region for region in self.json(profile.log)["regions"]}
                self.assertGreater(regions["main/inner"]["blocked"], 6e7)
                self.assertEqual(regions["main"]["blocked"], regions["main/inner"]["blocked"])

    @needs_perf
    def test_totals_of_events(self):
        profile = self.record(api(), "faults_in_a_region", options=["-e", "page-faults,task-clock", "-c", 10])
        (region,) = self.json(profile.log)["regions"]
        self.assert_near(region["events"]["page-faults"]["total"], 20_000, 400)
        used = printed_numbers(profile.stdout)["used"] * 1e9
        self.assert_near(region["events"]["task-clock"]["total"], used, 0.25 * used + profile.stolen * 1e9)

    @needs("go")
    def test_pprof_has_labels_and_counts(self):
        profile = self.alone(api(), "has_regions")
        self.sonde("export", profile.log, "-o", "p.pb.gz")
        raw = self.execute("go", "tool", "pprof", "-raw", "p.pb.gz").stdout
        self.assertIn("region:[main/inner]", raw)
        self.assertIn("Region: main/inner: 10 times", raw)

    def test_limits(self):
        profile = self.record(api(), "has_too_many_regions")
        self.assertIn("regions were left out", profile.report)
        self.assertEqual(len(self.json(profile.log)["regions"]), 4095)
        by_region = Profile(self, profile.log, "--by", "region")
        self.assertEqual({frames.count("[region deep]") for frames, _ in by_region.stacks if "inner_work" in frames}, {32})
        self.assertEqual(by_region.count("[region deep]", "kept"), 0)


class Counters(ApiTest):
    def test_dumped_and_logged(self):
        for way, profile in self.both_ways("has_counters"):
            with self.subTest(way):
                self.assertEqual(profile.stdout.split()[:-2], "Server requests 50 ratio 12.5 GC heap 5000000000 bytes Program waited 1.500 ms "
                                 "state warm GC heap 5000000000 bytes".split())
                counters = {counter["name"]: counter for counter in self.json(profile.log, "--sections", "counters")["runtime"]["counters"]}
                self.assertEqual([counters[name]["last"] for name in ("requests", "ratio", "heap", "state")], [50, 25, 5e9, "warm"])
                self.sonde("export", profile.log, "-o", "page.html")
                series = re.search(r'"name":"requests".*?"values":(\[\[.*?\]\])', (self.folder / "page.html").read_text())[1]
                # The log has a value for each flush, so which of the earlier ones it has depends on the timing.
                values = [value for _, value in json.loads(series)]
                self.assertGreaterEqual(len(values), 3)
                self.assertEqual(values, sorted(values))
                self.assertLess(values[0], values[-1])
                self.assertEqual((counters["requests"]["section"], counters["heap"]["section"]), ("Server", "Mono GC"))
                self.assertNotIn("hidden", counters)


class Notifications(ApiTest):
    def test_listeners_get_what_they_ask_for(self):
        self.alone(api(), "tells_listeners")

    def test_an_interpreter_logs_as_mono_does(self):
        profile = self.alone(api(), "is_an_interpreter", options="nodefaults,alloc")
        self.assertEqual(profile.stacks, [(["Script.Main", "Script.Make"], 300)])
        self.assertEqual(Profile(self, profile.log, "--event", "alloc").stacks, [(["Script.Main", "Script.Make"], 3200)])
        self.assertRegex(profile.report, r"3.20 KB +100 .*Point")
        self.assertEqual(self.json(profile.log)["runtime"]["gc"]["pauses"]["count"], 1)
        self.assertRegex(self.alone(api(), "is_an_interpreter", options="nodefaults,calls").report, r" 100 +Script.Make")
        self.assertEqual(self.record(api(), "is_an_interpreter").count("Script.Main", "Script.Make"), 300)


class Examples(ApiTest):
    def test_jit(self):
        jit = build("../../examples/jit/jit.c", *library_flags())
        self.execute(jit, env={"JIT_PROFILE": "output=jit.sonde"})
        for profile in (self.record(jit), Profile(self, self.folder / "jit.sonde")):
            self.assert_near(profile.share("_start", "main", "program", "heavy", "mix"), 0.75, 0.12)
            self.assert_near(profile.share("_start", "main", "program", "light", "mix"), 0.25, 0.12)
            self.assertEqual(profile.whole_share(), 1)
            self.assertIn("program:1", self.sonde("report", profile.log, "--lines").stdout)

    @only_in_matrix
    def test_google_benchmark(self):
        if self.execute("pkg-config", "--exists", "benchmark", status=None).returncode:
            self.skipTest("libbenchmark-dev is not installed")
        self.execute("cmake", "-S", EXAMPLES / "google-benchmark", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror")
        self.execute("cmake", "--build", "build")
        profile = self.record("build/sorting", options=["--paused", "-r", 2])
        regions = self.json(profile.log)["regions"]
        self.assertEqual({region["path"]: region["count"] for region in regions}, {"sort": 40, "stable_sort": 40})
        self.assertEqual(profile.count("random_numbers"), 0)
        self.assertGreater(sum(region["total"] for region in regions) / 1e6, 0.95 * profile.total)

    @needs("hyperfine")
    def test_hyperfine(self):
        self.execute(EXAMPLES / "hyperfine.sh", "runs.sonde", f"{build('busy.c')} 0.1", env={**WITH_SONDE, "RUNS": "3"})
        diff = json.loads(self.sonde("diff", "runs.sonde", "runs.sonde", "--process", "busy", "--json").stdout)
        self.assertEqual(diff["runs"], [3, 3])
        self.assert_near(diff["total"]["after"], 1e8, 2e7)

    @needs("git")
    def test_ci_job(self):
        self.execute("cp", TESTS / "programs/five_functions.c", TESTS / "programs/work.h", ".")
        self.execute("git", "init", "-q")
        for percent in (0, 200):
            (self.folder / "percent").write_text(str(percent))
            self.execute("git", "add", "five_functions.c", "work.h", "percent")
            self.execute("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", f"Work {percent}% more")
        result = self.execute(EXAMPLES / "ci/compare-commits.sh", "HEAD~", "HEAD", "cc -O2 five_functions.c -o bench", "./bench 40 $(cat percent)",
                              env={**WITH_SONDE, "RUNS": "4", "FAIL_ABOVE": "50"}, status=1, timeout=120)
        self.assertIn("third grew by more than 50%", result.stderr)
        self.assertEqual((self.folder / "sonde-diff.md").read_text().count("FAILS"), 1)


if __name__ == "__main__":
    main()
