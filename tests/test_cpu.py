"""CPU profiles of native programs."""

import json
import os
import pathlib
import re
import resource

from support import IS_X86, TESTS, Test, build, main, needs, needs_perf, printed_numbers, variants


class StartUp(Test):
    MARKER = "[program start-up]"

    @staticmethod
    def slow(microseconds, *flags):
        return build("slow_to_load.c", f"-DLOAD_MICROSECONDS={microseconds}", f"-I{TESTS.parent}", "-Wl,-z,now", *flags)

    @staticmethod
    def readings(profile):
        """Of each program's CPU clock, in ms, as the loader began and ended its slow part."""
        return [[int(word) / 1e6 for word in line.split()] for line in profile.stdout.splitlines()]

    def test_is_counted_once_whoever_sees_it(self):
        """The ring engine takes a program whose agent is 0.1 s late, and samples the rest of its loading."""
        for name, setting in self.each_setting():
            for suffix in (".sonde", ".mlpd"):
                with self.subTest(name, suffix=suffix):
                    profile = self.record(self.slow(300000), suffix=suffix, **setting)
                    self.assertGreater(profile.count(self.MARKER), 0, profile.report)
                    self.assert_near(profile.total, self.readings(profile)[0][1], 30, profile.report)

    def test_leaves_out_the_program_before_exec(self):
        profile = self.record(self.slow(0), "exec", 1, self.slow(20000), options=["--engine", "agent"])
        (_, first), (began, ended) = self.readings(profile)
        self.assertGreater(began, 100)
        self.assert_near(profile.count(self.MARKER), first + ended - began, 10, profile.report)

    def test_of_brief_programs_adds_up_though_each_is_less_than_a_period(self):
        for way in ("spawn", "fork"):
            with self.subTest(way):
                profile = self.record(self.slow(0), way, 200, self.slow(4000), options=["--engine", "agent", "-F", 100])
                periods = sum(ended for _, ended in self.readings(profile)) / 10
                # Rounding has a standard deviation of 7 periods at most. A fork's time is not start-up.
                self.assert_near(profile.count(self.MARKER), 0.95 * periods, 30 + 0.1 * periods, profile.report)

    def test_is_not_the_work_of_a_program_that_had_no_agent(self):
        for way in ("exec", "fork"):
            for name, setting in self.each_setting():
                with self.subTest(name, way=way):
                    profile = self.record("env", self.slow(0, "-static"), way, 1, self.slow(0), **setting)
                    self.assertLess(profile.count(self.MARKER), 30, profile.report)

    def test_is_left_out_of_pauses_and_of_wall_clock_time(self):
        for option in ("--paused", "--wall"):
            with self.subTest(option):
                profile = self.record(self.slow(20000), options=[option])
                self.assertEqual(profile.count(self.MARKER), 0)


class Shares(Test):
    def test_tick_gives_no_more_than_was_used_and_shows_its_margins(self):
        profile = self.record(build("brief_and_periodic.c"), "on_the_tick", without_perf=True)
        self.assertLessEqual(profile.number("used (#%)"), 100)
        self.assertRegex(profile.report, r"Total +Margin +Function")
        seconds = printed_numbers(profile.stdout)
        self.assert_near(profile.count("first_part") / 1000, seconds["first_part"], 0.2 * seconds["first_part"], profile.report)

    def test_work_in_step_with_the_tick(self):
        """A neighbour that preempts it all the time would move it to the tick."""
        self.need_perf_as(ordinary=True)
        profile = self.record(build("brief_and_periodic.c"), "wall", ordinary=True)
        seconds = printed_numbers(profile.stdout)
        self.assert_near(profile.share("first_part"), seconds["first_part"] / sum(seconds.values()), 0.05, profile.report)

    def test_brief_threads_on_the_tick_with_every_cpu_busy(self):
        for _ in os.sched_getaffinity(0):
            self.start(build("busy.c"), 20)
        profile = self.record(build("../cases/short_threads.c"), without_perf=True)
        brief, steady = profile.count("brief_task"), profile.count("steady_task")
        self.assert_near(brief / (brief + steady), 0.5, 0.04, profile.report)

    def check_known_shares(self, **setting):
        profile = self.record(build("known_shares.c"), **setting)
        seconds = printed_numbers(profile.stdout)
        total = sum(seconds.values())
        for name, spent in seconds.items():
            self.assert_near(profile.share(name), spent / total, 0.05, name)
        self.assert_near(profile.total / 1000, total, total * 0.05, "total")
        self.assertLessEqual(profile.count("only_sleep"), 4)

    def test_known_shares(self):
        for name, setting in self.each_setting():
            with self.subTest(name):
                self.check_known_shares(**setting)

    def test_known_shares_by_sigtrap(self):
        self.check_known_shares(env={"SONDE_CLOCK": "perf"})

    def test_rate_asked_is_delivered(self):
        for frequency in (1000, 4000):
            for ordinary in variants([True], [False]):
                self.need_perf_as(ordinary)
                profile = self.record(build("busy.c"), 0.8, options=["-F", frequency], ordinary=ordinary)
                self.assertGreater(profile.number("Samples  # on the CPU"), 0.9 * 0.8 * frequency)

    def test_low_rate_keeps_the_total(self):
        for name, setting in self.each_setting():
            with self.subTest(name):
                self.assert_near(self.record(build("busy.c"), 1, options=["-F", 100], **setting).total, 100, 12)

    def test_timers_are_named_as_limited_to_the_tick(self):
        profile = self.record(build("busy.c"), 0.1, without_perf=True)
        self.assertIn("limited to the kernel's timer tick", profile.report)
        self.assertIn("CPU timers (perf_event_open: Operation not permitted)", profile.report)


class Stacks(Test):
    @needs("sqlite3")
    def test_stripped_sqlite(self):
        profile = self.record("sqlite3", ":memory:", f".read {TESTS}/programs/query.sql")
        rooted = sum(count for frames, count in profile.stacks if frames[1:2] == ["__libc_start_main"])
        self.assertGreaterEqual(profile.whole_share(), 0.995)
        self.assertGreater(rooted / profile.total, 0.98)
        self.assertGreater(profile.share("sqlite3_step", "sqlite3VdbeExec"), 0.9)
        self.assertLessEqual(profile.log.stat().st_size / profile.total, 80)

    def test_awkward_frames(self):
        profile = self.record(build("awkward_frames.c"))
        for path in (["realigned_with_alloca", "leaf"], ["based_on_register", "leaf"], ["through_plt_and_vdso"],
                     ["raise_on_own_stack", "in_handler", "leaf"], ["raise_on_alternate_stack", "in_handler", "leaf"]):
            self.assert_near(profile.share("_start", "main", *path), 0.2, 0.03, path)
        self.assertGreaterEqual(profile.whole_share(), 0.995)

    @needs_perf
    def test_plt_entries_have_names(self):
        program = build("awkward_frames.c", "-no-pie")
        entry = re.search(r"^(\w+) <sigisemptyset@plt>:", self.execute("objdump", "-d", program).stdout, re.M)[1]
        # Some x86 CPUs never take a timer's interrupt on a lone jump.
        profile = self.record(program, options=["-e", f"mem:0x{entry}:x", "-c", 100] if IS_X86 else ["-F", 10000])
        # A breakpoint puts every sample there.
        self.assertGreater(profile.share("main", "through_plt_and_vdso", "sigisemptyset@plt"), 0.99 if IS_X86 else 0, profile.report)

    def test_code_without_eh_frame(self):
        for flags in (["-g"], ["-g0"]):
            program = build("busy.c", "-fno-asynchronous-unwind-tables", *flags)
            self.assertGreater(self.record(program, 0.3, 5).share("_start", "main", *["descend"] * 6, "keep_busy"), 0.97)

    def test_nameless_code_adds_up_by_function(self):
        profile = self.record(build("busy.c", "-s"), 0.3)
        top = re.search(r"Function\n +([\d.]+)%.* (busy\+0x[0-9a-f]+)\n", profile.report)
        self.assertGreater(float(top[1]), 85)
        self.assertEqual(profile.count("[unknown]"), 0)

    def test_demangling(self):
        self.assertGreater(self.record(build("names.cc")).share("shapes::Grid<int>::fill(int)"), 0.4)
        rust = self.record(build("rust_names.c"))
        self.assertEqual({frames[4] for frames, count in rust.stacks if count > 20},
                         {"shapes::grid::fill", "shapes::grid::drain"})

    def test_hostile_name_stays_text(self):
        profile = self.record(build("names.cc"))
        self.assertIn("a;b?[31m?", profile.report)
        self.assertGreater(profile.share("a:b?[31m?"), 0.4)


class Limits(Test):
    def test_memory_stays_its_own_past_the_limit_on_locked_memory(self):
        """All of a user's processes share that limit, so no other suite may run meanwhile."""
        self.need_perf_as(ordinary=True)
        allowed_kb = int(pathlib.Path("/proc/sys/kernel/perf_event_mlock_kb").read_text())
        threads = allowed_kb * 1024 // resource.getpagesize() * os.cpu_count() + 10
        if threads > 3000:
            self.skipTest("this machine lets a user lock too many pages")
        for options, refused in variants([([], "timer tick for # threads")], [(["-e", "page-faults"], "# threads gave no samples")]):
            with self.subTest(options):
                profile = self.record(build("crowded.c"), threads, options=options, ordinary=True, env={"SONDE_CLOCK": "perf-sigio"},
                                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0)))
                self.assertEqual(profile.stdout, "ok\n")
                self.assertGreater(profile.number(refused), 5000, profile.report)

    def test_max_frames_keeps_the_innermost(self):
        profile = self.record(build("busy.c"), 0.3, 100, options=["--max-frames", 10])
        self.assertEqual(max(len(frames) for frames, _ in profile.stacks), 11)
        self.assertGreater(profile.share("[truncated]", "descend", "keep_busy"), 0.95)
        self.assert_near(profile.number("; # truncated to 10 frames"), profile.number("Samples  # on"), 8)

    def test_default_frame_limit(self):
        profile = self.record(build("busy.c"), 0.2, 5000)
        self.assertEqual(max(len(frames) for frames, _ in profile.stacks), 2049)
        deep = self.record(build("busy.c"), 0.2, 5000, options=["--max-frames", 10000])
        self.assertGreater(deep.share("_start", "main", "keep_busy"), 0.95)

    def test_max_samples_drops_and_counts(self):
        unlimited = self.record(build("busy.c"), 0.5, options=["--max-samples", 0])
        profile = self.record(build("busy.c"), 0.5, options=["--max-samples", 1])
        kept, dropped = profile.number("Samples  # on"), profile.number("; # dropped by the limit")
        self.assertIn("none dropped", unlimited.report)
        self.assertGreater(dropped, 0.15 * kept)
        self.assert_near(kept + dropped, unlimited.number("Samples  # on"), 0.15 * (kept + dropped))
        self.assertIn("samples were dropped", profile.stderr)

    def test_duration_ends_the_log_but_not_the_program(self):
        profile = self.record(build("busy.c"), 1.2, options=["-d", 0.3])
        self.assertEqual(profile.stdout, "started\nok\n")
        self.assertTrue(0 < profile.total < 900, profile.total)


class Titles(Test):
    def test_titles_share_the_cpu_time(self):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("with one CPU, a process is never running while sonde reads its title")
        own, other = sorted(os.sched_getaffinity(0))[:2]
        profile = self.record("taskset", "-c", other, build("titles.c"), 2, "x" * 40, preexec_fn=lambda: os.sched_setaffinity(0, {own}))
        row, *_ = json.loads(self.sonde("report", profile.log, "--by", "process", "--json").stdout)["processes"]
        shares = {title["title"]: title["running"] / row["total"] for title in row["titles"]}
        self.assertLess(shares.get("server: idle", 0), 0.15, shares)
        self.assert_near(shares["server: execute"], 0.75, 0.2, shares)
        self.assertIn("as server: execute", self.sonde("report", profile.log, "--by", "process").stdout)
        self.assertNotIn("as server", self.sonde("report", profile.log, "--by", "process", "--time", "0.1-0.3").stdout)


if __name__ == "__main__":
    main()
