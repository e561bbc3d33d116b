"""A busy thread that the kernel samples without a signal has the profile that the agent would have given it."""

import platform
import re
import resource

from support import Profile, Test, build, library_flags, main


class ThreadRings(Test):
    def setUp(self):
        super().setUp()
        self.need_perf_as()
        self.program = build("thread_ring.c", *library_flags())
        if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 13):
            self.skipTest("thread rings need Linux 5.13")
        if resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] in range(8 << 20):
            self.skipTest("ulimit -l leaves no room for a thread ring")
        if self.execute(self.program, "probe", status=None).returncode == 77:
            self.skipTest("timers are cheap here, so threads keep their signals")

    def check(self, *scenario, work, **options):
        profile = self.record(self.program, *scenario, **options)
        self.assert_near(profile.count("work"), work, 0.15 * work + 1000 * profile.stolen, profile.report)
        self.assertIn("none dropped", profile.report)
        self.assertNotIn("timer tick", profile.report)
        return profile

    def test_kernel_time_goes_to_the_function_that_entered_it(self):
        self.need_perf_as(ordinary=True)
        profile = self.check("enters_kernel", work=480, ordinary=True)
        self.assert_near(profile.count("main", "read_zeros"), 940, 140)
        self.assertGreaterEqual(profile.whole_share(), 0.999)

    def test_stacks_that_the_copy_cannot_hold_go_back_to_the_agent(self):
        for scenario, path in (("goes_deep", ["descend"] * 50), ("changes_stack", ["work_in_handler"])):
            with self.subTest(scenario):
                profile = self.check(scenario, work=300)
                self.assertGreater(profile.count("_start", "main", *path, "work"), 0.88 * profile.count("work"))

    def test_collector_that_stands_still_loses_nothing(self):
        self.check("stops_collector", work=400)

    def test_libraries_at_one_address_keep_their_names(self):
        libraries = [build("thread_ring.c", "-shared", "-fPIC", f"-DWORK={name}", *library_flags()) for name in ("first_work", "other_work")]
        profile = self.record(self.program, "swaps_libraries", *libraries)
        for caller, name in (("call_first", "first_work"), ("call_second", "other_work")):
            self.assert_near(profile.count(name), 200, 40 + 1000 * profile.stolen)
            self.assertEqual(profile.count(caller, name), profile.count(name))

    def test_first_region_has_all_its_samples(self):
        profile = self.check("has_regions", work=200)
        by_region = Profile(self, profile.log, "--by", "region")
        self.assertEqual(by_region.count("[region inside]", "work"), by_region.count("work"))

    def test_pauses(self):
        self.assertEqual(self.check("pauses", work=200).count("left_out"), 0)
        self.assertEqual(self.check("is_paused", "fifo", work=200, options=["--control", "fifo"]).count("left_out"), 0)

    def test_last_samples_are_kept(self):
        self.check("is_killed", work=200, status=137)
        profile = self.record(self.program, "executes", build("busy.c"), 0.2)
        for name in ("work", "keep_busy"):
            self.assert_near(profile.count("main", name), 200, 30 + 1000 * profile.stolen)


if __name__ == "__main__":
    main()
