"""Sampling by events, in both engines and from the Mono module."""

import pathlib
import re
import unittest

from support import (IS_ROOT, IS_X86, KERNEL, SONDE, Profile, Test, build, main, needs, needs_kernel_events, needs_mono,
                     needs_no_pmu, needs_perf, needs_root, variants)

ENGINES = ("agent", "ring")


def program():
    return build("events.c", "-no-pie")


class Events(Test):
    def assert_shares(self, profile, name):
        total = profile.count(name)
        self.assertGreater(total, 500, profile.report)
        for suffix, share in (("six", 0.6), ("three", 0.3), ("one", 0.1)):
            self.assert_near(profile.count("main", name, f"{name}_{suffix}") / total, share, 0.03, profile.report)

    def each_engine(self, name, rounds, *options, engines=ENGINES, **run_options):
        for engine in engines:
            with self.subTest(engine=engine, options=options, **run_options):
                self.need_perf_as(**run_options)
                profile = self.record(program(), name, rounds, options=["--engine", engine, *options], **run_options)
                self.assertRegex(profile.report, rf"Engine +{engine}")
                self.assert_shares(profile, name)

    def need_kernel_events_in(self, engine):
        if engine == "agent" and KERNEL < [6, 12]:
            self.skipTest("the agent samples the kernel's events from Linux 6.12 on")

    def watched(self):
        return re.search(r"^(\w+) . watched$", self.execute("nm", program()).stdout, re.M)[1]


@needs_perf
class Software(Events):
    def test_page_faults(self):
        self.each_engine("faults", 4000, "-e", "page-faults")
        self.each_engine("faults", 4000, "-e", "page-faults", ordinary=True)

    def test_a_round_period_does_not_lock_step(self):
        self.each_engine("faults", 4000, "-e", "faults", "-c", 10)

    def test_counts_add_up_without_the_handlers_own_faults(self):
        for period, suffix in ((1, ".sonde"), (20, ".sonde"), (20, ".mlpd")):
            profile = self.record(program(), "faults", 1000, options=["-e", "page-faults", "-c", period], suffix=suffix)
            self.assert_near(profile.count("faults") * period, 10000, 100, profile.report)
            self.assertIn("page-faults sampled", profile.report)

    @unittest.skipIf(KERNEL < [5, 14], "the agent cannot map its ring without faults before Linux 5.14")
    def test_copying_a_large_stack_adds_no_faults(self):
        for ordinary in (False, True):
            self.need_perf_as(ordinary)
            for event in ("page-faults", "minor-faults"):
                profile = self.record(program(), "deep_faults", 1000, options=["-e", event, "-c", 20], ordinary=ordinary)
                self.assert_near(profile.count("faults") * 20, 10000, 100, profile.report)

    def test_kernel_adapts_the_period_to_a_frequency(self):
        for engine in ENGINES:
            profile = self.record(program(), "faults", 20000, options=["--engine", engine, "-e", "page-faults", "-F", 4000])
            self.assert_near(profile.count("faults"), 200000, 20000, profile.report)
            self.assertLess(profile.number("Samples  #"), 50000)

    def test_threads_briefer_than_a_period_get_their_share(self):
        profile = self.record(program(), "brief", 3000, options=["-e", "page-faults", "-c", 100])
        self.assert_near(profile.count("brief_thread"), 600, 120, profile.report)

    def test_breakpoint_finds_the_writers(self):
        engines = ENGINES if IS_X86 else ["ring"]
        self.each_engine("writes", 300, "-e", f"mem:0x{self.watched()}:w", engines=engines)
        self.each_engine("writes", 1000, "-e", f"mem:{self.watched()}/8:w", "-c", 10, engines=engines, ordinary=True)

    def test_breakpoint_counts_each_write_once(self):
        options = ["-e", f"mem:0x{self.watched()}:w"]
        self.assertEqual(self.record("sh", "-c", f"{program()} writes 10; exit $?", options=options).count("writes"), 100)
        if not IS_X86:
            self.assertIn("leave out --engine", self.sonde("record", "--engine", "agent", *options, "--", "true", status=125).stderr)

    @needs_kernel_events
    def test_context_switches(self):
        for engine in reversed(ENGINES):
            self.need_kernel_events_in(engine)
            self.each_engine("switches", 150, "-e", "context-switches", engines=[engine])

    @needs_root
    @needs("unshare", "mount")
    def test_tracepoint(self):
        mounting = ["unshare", "--mount", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing && exec "$@"', "sh"]
        listed = self.execute(*mounting, SONDE, "events", "sched_switch", status=None)
        if "sched:sched_switch" not in listed.stdout:
            self.skipTest("tracefs cannot be mounted here")
        misspelt = self.execute(*mounting, SONDE, "record", "-e", "sched:sched_swich", "--", "true", status=125)
        self.assertIn("did you mean 'sched:sched_switch'", misspelt.stderr)
        for engine in reversed(ENGINES):
            self.need_kernel_events_in(engine)
            log = self.fresh_log()
            self.execute(*mounting, SONDE, "record", "-o", log, "--engine", engine, "-e", "sched:sched_switch", "--", program(), "switches", 150)
            self.assert_shares(Profile(self, log), "switches")

    def test_group_is_read_at_each_sample(self):
        for engine in ENGINES:
            result = self.sonde("record", "--engine", engine, "-e", "task-clock,page-faults", "--", program(), "group", status=None)
            if "before Linux 6.12" in result.stderr:
                self.skipTest("the ring engine needs Linux 6.12 for groups")
            report = self.sonde("report").stdout
            self.assertRegex(report, r"page-faults +A second +Function")
            faults = {name: float(count.replace(",", "").replace("-", "0"))
                      for count, name in re.findall(r"([\d,-]+) +\S+  (spin|fault) ", report)}
            self.assertLess(faults["spin"], 0.02 * faults["fault"], report)

    @needs_mono
    def test_mono_module(self):
        for suffix in variants([".mlpd"], [".sonde"]):
            profile = self.record_mono("sample=page-faults/1000" if suffix == ".mlpd" else "sample=faults/20000", build("Faults.cs"), suffix=suffix)
            three, one = profile.count("Main", "TouchThree"), profile.count("Main", "TouchOne")
            self.assert_near(three / (three + one), 0.75, 0.03, profile.report)


class Refusals(Test):
    def refused(self, events, *words, **options):
        for command, status in (("record", 125), ("stat", 2)):
            result = self.sonde(command, "-e", events, "--", "touch", "ran", status=status, **options)
            self.assertEqual(result.stderr.count("\n"), 1, result.stderr)
            for word in words:
                self.assertIn(word, result.stderr)
            self.assertEqual(list(self.folder.iterdir()), [])

    @needs_perf
    def test_unknown(self):
        self.refused("page-fault", "unknown event", "did you mean 'page-faults'")
        self.refused("nothing-like-it", "unknown event", "sonde events")
        self.refused("mem:0x1001/4:w", "mem:ADDRESS")
        self.refused("page-faults,,cs", "no list of events")
        self.refused("cs:u", "would count nothing")

    @needs_perf
    @needs_no_pmu
    def test_machine_lacks_it(self):
        self.refused("cycles", "this machine has no PMU", "'task-clock'")
        self.refused("r00c0", "this machine has no PMU")
        self.refused("cylces", "unknown event", "'cycles' cannot be had here", "'task-clock'")
        self.refused("RETIRED_INSTRUCTIONS", "other CPUs", env={"LIBPFM_FORCE_PMU": "skl"})

    @needs_perf
    def test_user_may_not(self):
        if not IS_ROOT or pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
            self.skipTest("it needs root, and perf_event_paranoid at 2")
        self.refused("context-switches", "this user may not", "perf_event_paranoid=1", ordinary=True)

    def test_sandbox_refuses_it(self):
        for answer in ("errno", "kill"):
            result = self.execute(build("deny.c"), answer, "perf_event_open", SONDE, "record", "-e", "page-faults", "--", "true", status=125)
            self.assertIn("refuses perf_event_open", result.stderr)

    @needs_mono
    @needs_no_pmu
    def test_mono_module_says_so_and_samples_time(self):
        for event in ("cycles", "instr", "cacherefs", "cachemiss", "branches", "branchmiss", "nonsense"):
            profile = self.record_mono(f"sample={event}/500", build("OneBusy.cs"), 0.2)
            self.assertRegex(profile.stderr, "sampling CPU time instead: (cannot count|unknown event 'nonsense')")
            self.assertIn("500 Hz asked", profile.report)
            self.assertGreater(profile.total, 50)


class Listing(Test):
    def code(self, model, pattern, name):
        listed = self.sonde("events", "--codes", pattern, env={"LIBPFM_FORCE_PMU": model}).stdout
        return re.search(rf"{name} .*\n +type (\d+), config (\w+)", listed).groups()

    @unittest.skipUnless(IS_X86, "libpfm4 knows only the CPUs of its own architecture")
    def test_native_names_come_with_masks_and_codes(self):
        self.assertEqual(self.code("skl", "MEM_LOAD_RETIRED", "skl::MEM_LOAD_RETIRED:L3_MISS"), ("4", "0x20d1"))

    @needs_perf
    def test_lists_what_works(self):
        listed = self.sonde("events").stdout
        self.assertRegex(listed, r"page-faults +page faults")
        for name in re.findall(r"^  (?!rCODE)([a-zA-Z][\w-]+)  ", listed, re.M)[:60]:
            self.sonde("stat", "-e", name, "--", "true")

    def test_pattern(self):
        listed = self.sonde("events", "BRANCH*mis").stdout
        self.assertIn("branch-misses", listed)
        self.assertNotIn("page-faults", listed)
        self.assertIn("no event matches", self.sonde("events", "no such thing").stderr)


if __name__ == "__main__":
    main()
