"""Why Mono's threads and tasks wait: monitors, joins, GC pauses and awaits, and the details of lock events."""

import json
import re
import shutil
import unittest

from support import IS_X86, MPROF_REPORT, TESTS, Profile, Test, build, main, needs_mono, needs_stock_profiler

SOURCE = TESTS / "programs/Awaits.cs"
SHARED_SOURCE = TESTS / "programs/Profiled.cs"
AWAIT = "[blocked in await]"
needs_awaits = unittest.skipUnless(IS_X86, "awaits are followed only on x86-64")


def awaits_program():
    return build("Awaits.cs", "-debug", "-nowarn:4014", SHARED_SOURCE)


def monitors_program():
    return build("Monitors.cs", SHARED_SOURCE)


@needs_mono
class MonoWaits(Test):
    def run_as(self, way, *command, env=None, **options):
        if way == "record":
            return self.record("mono", *command, options=["--wall"], env=env, **options)
        log = self.fresh_log(way)
        result = self.mono(f"sample-real=1000,output={log}", *command, env={"OWN_LOG": str(log), **(env or {})}, **options)
        profile = Profile(self, log)
        profile.stdout = result.stdout
        return profile

    def each_way(self, *command):
        for way in "record", ".mlpd":
            yield way, self.run_as(way, *command, ordinary=way == "record")

    def json(self, profile, *options):
        return json.loads(self.sonde("report", profile.log, "--json", "--all", *options).stdout)

    def waits(self, profile, **wanted):
        """Heaviest first."""
        found = [wait for wait in self.json(profile, "--waits", "--sleepers")["waits"]
                 if all(wait.get(key) == value for key, value in wanted.items())]
        return sorted(found, key=lambda wait: -wait["time"])

    def share_of(self, wait, thread):
        return sum(cause["time"] for cause in wait["causes"] if cause.get("thread") == thread) / wait["time"]

    def blamed(self, profile, *options):
        return Profile(self, profile.log, "--blame", *options)


@needs_awaits
class Awaits(MonoWaits):
    def assert_split(self, profile, slow, fast):
        """Against what the program measured, since a busy machine makes both longer."""
        real_slow, real_fast = map(int, re.search(r"slow (\d+) fast (\d+)", profile.stdout).groups())
        self.assert_near(slow / (slow + fast), real_slow / (real_slow + real_fast), 0.08, profile.stdout)
        self.assert_near(slow / real_slow, 1, 0.2, profile.stdout)

    def pending(self, profile, *methods):
        """The periods in which exactly this logical stack was pending."""
        stack = [f"Awaits:{method} (async)" for method in methods] + [AWAIT]
        return sum(count for frames, count in profile.stacks if frames == stack)

    def assert_served(self, profile, *outer):
        self.assert_split(profile, self.pending(profile, *outer, "Serve", "Handle", "Slow"),
                          self.pending(profile, *outer, "Serve", "Handle", "Fast"))

    def test_awaits_have_their_logical_stacks(self):
        for way, profile in self.each_way("--debug", awaits_program(), "serve"):
            with self.subTest(way):
                self.assert_served(profile)
                self.assertIn("Task.Delay", [wait["name"] for wait in self.waits(profile, kind="awaited")])
                # The awaits would add two threads' time to that of seven.
                self.assertRegex(profile.report, r"Awaits +[\d.]+ m?s pending")
                self.assert_near(profile.number("that they lived (#%)"), 98, 7)
                # Main waits for Serve, though it has started Bystander since.
                main_thread = self.blamed(profile, "--thread", "Main")
                self.assertGreater(main_thread.count("Awaits:Main", "[waiting for]", "Awaits:Serve (async)"),
                                   0.85 * main_thread.count("Awaits:Main", "SpinThenBlockingWait", "[waiting for]"))
                self.assertGreater(main_thread.count("[waiting for]", "Awaits:Slow (async)"), 0.8 * self.pending(profile, "Serve", "Handle", "Slow"))
                self.assertEqual(main_thread.count("Awaits:Bystander (async)"), 0)
                if way != ".mlpd":
                    source = SOURCE.read_text().splitlines()
                    line = next(number for number, text in enumerate(source, 1) if "the slow await" in text)
                    lines = self.sonde("report", profile.log, "--lines", "--all", "--match", "Slow (async)").stdout
                    self.assertRegex(lines, rf"Awaits\.cs:{line}\b")

    def test_a_method_that_has_ended_is_not_charged_for_what_follows(self):
        profile = self.run_as("record", awaits_program(), "block")
        blocked = profile.count("BlockAfterFast", "SpinThenBlockingWait")
        self.assertGreater(blocked, 0.7 * self.pending(profile, "Slow"))
        self.assert_split(profile, self.pending(profile, "Slow"), self.pending(profile, "BlockAfterFast", "Fast"))
        self.assertLess(profile.count("Fast", "SpinThenBlockingWait"), 0.02 * blocked)

    def test_tasks_that_are_awaited_together(self):
        self.assert_served(self.run_as("record", awaits_program(), "many"), "ServeMany")

    def test_sockets(self):
        profile = self.run_as(".sonde", awaits_program(), "sockets")
        self.assert_split(profile, self.pending(profile, "Talk", "AskSlow", "Ask"), self.pending(profile, "Talk", "AskFast", "Ask"))

    def test_a_scheduler_with_one_thread(self):
        profile = self.run_as("record", awaits_program(), "one-thread")
        self.assert_served(profile)
        idle = profile.count("OneThread:Run", "BlockingCollection`1", "Monitor:Wait")
        self.assertGreater(idle, 0.7 * self.pending(profile, "Serve", "Handle", "Slow"))

    def test_a_task_that_runs_leads_to_its_thread(self):
        main_thread = self.blamed(self.run_as("record", awaits_program(), "crunch"), "--thread", "Main")
        self.assertGreater(main_thread.count("Awaits:Crunch (async)", "[waiting for]", "Crunch"),
                           0.6 * main_thread.count("Awaits:Crunch (async)"))

    def test_calls_that_end_leave_nothing_behind(self):
        count = 70000
        profile = self.run_as("record", awaits_program(), "churn", count)
        self.assertIn(f"sum {sum(i for i in range(count + 1) if i % 1000)}\n", profile.stdout)
        self.assert_served(profile)
        self.assertNotIn("some awaits are missing", profile.report)
        duration = self.json(profile)["duration"] / 1e9
        late = Profile(self, profile.log, "--time", f"{duration - 0.3:.3f}-")
        self.assertGreater(late.count("Awaits:Slow (async)"), 0)
        self.assertEqual([frames for frames, _ in late.stacks if re.match(r"Awaits:(Hop|Churn)", frames[0])], [])

    def test_an_mlpd_log_says_when_it_leaves_awaits_out(self):
        self.assertIn("only 64 pending awaits", self.run_as(".mlpd", awaits_program(), "crowd").report)

    def test_each_rotated_log_stands_alone(self):
        self.sonde("record", "--wall", "--rotate", "1s", "-o", "part.sonde", "--", "mono", awaits_program(), "long")
        logs = list(self.folder.glob("*.sonde"))
        self.assertGreater(len(logs), 1)
        profiles = [Profile(self, log) for log in logs]
        self.assertGreater(sum(self.pending(profile, "Bystander") > 0 for profile in profiles), 1)
        self.assertEqual(sum(profile.count("[damaged]") for profile in profiles), 0)

    @unittest.skipUnless(shutil.which("csc"), "Roslyn's csc is not installed")
    def test_roslyns_structs_and_classes(self):
        for flag in "-optimize+", "-optimize-":
            with self.subTest(flag):
                self.execute("csc", flag, "-out:roslyn.exe", SOURCE, SHARED_SOURCE)
                self.assert_served(self.run_as("record", "roslyn.exe", "many"), "ServeMany")

    def test_a_cpu_profile_has_no_awaits(self):
        profile = self.record("mono", awaits_program(), "churn", 10000)
        self.assertGreater(profile.count("Churn"), 0)
        self.assertEqual(profile.count("(async)") + profile.count("mono_profiler_raise_method_enter"), 0)


class Threads(MonoWaits):
    def test_two_monitors_have_their_holders(self):
        for way, profile in self.each_way(monitors_program(), "locks"):
            with self.subTest(way):
                monitors = [wait for wait in self.waits(profile, kind="monitor") if wait["name"].startswith("Bank.Account 0x")]
                monitors = [wait for wait in monitors if "Monitors:Enter" in wait["callers"][0]]
                self.assertEqual(len({wait["name"] for wait in monitors}), 2)
                for holder in "auditor", "archivist":
                    self.assertGreater(max(self.share_of(wait, holder) for wait in monitors[:2]), 0.9)
                blamed = self.blamed(profile, "--thread", "waiter", "--state", "blocked")
                entering = blamed.count("Monitors:Enter", "[waiting for]")
                held = [blamed.count("Monitors:Enter", "[waiting for]", method) for method in ("Monitors:Audit", "Monitors:Archive")]
                self.assertGreater(sum(held), 0.9 * entering)
                self.assertGreater(min(held), 0.25 * entering)
                self.assertLess(blamed.count("Monitors:Enter", "Monitors:Bystander"), 0.02 * entering)
                self.assert_housekeeping_is_idle(profile)

    def assert_housekeeping_is_idle(self, profile):
        """A worker that never gets work keeps the name of the thread that started it, so they are taken together."""
        report = self.json(profile, "--waits")
        waits = [wait for wait in report["waits"] if wait["thread"] in ("Thread Pool Worker", "Finalizer", "Timer-Scheduler")]
        idle, real = (sum(wait["time"] for wait in waits if wait["idle"] == is_idle) / report["duration"] for is_idle in (True, False))
        self.assertGreater(idle, 1)
        self.assertLess(real, 0.5)

    def test_a_deadlock_comes_first(self):
        for way, profile in self.each_way(monitors_program(), "deadlock"):
            with self.subTest(way):
                self.assertRegex(profile.report.splitlines()[0], "(?i)deadlock")
                (cycle,) = self.json(profile)["deadlocks"]
                self.assertEqual({(stuck["thread"], stuck["name"].split()[0], stuck["waits_for"].split()[0]) for stuck in cycle},
                                 {("payer", "Bank.Ledger", "payee"), ("payee", "Bank.Account", "payer")})
                # A wait that is announced twice counts once.
                self.assert_near(profile.number("that they lived (#%)"), 96, 7)

    def test_joins_sleeps_and_pulses(self):
        for way, profile in self.each_way(monitors_program(), "kinds"):
            with self.subTest(way):
                self.assertGreater(self.share_of(self.waits(profile, kind="thread", thread="Main")[0], "joined"), 0.9)
                sleep = self.waits(profile, thread="joined")[0]
                self.assertEqual((sleep["wait"], sleep["kind"], sleep["causes"]), ("[blocked in futex: timer]", "unknown", []))
                pulses = [wait["kind"] for wait in self.waits(profile) if "AwaitPulse" in wait["callers"][0]]
                self.assertEqual(pulses[0], "condition_variable")

    def test_a_pause_is_held_by_the_collecting_thread(self):
        for way, suspend in ("record", "hybrid"), (".sonde", "preemptive"):
            with self.subTest(suspend):
                profile = self.run_as(way, monitors_program(), "pauses", env={"MONO_THREADS_SUSPEND": suspend})
                pause = self.waits(profile, thread="counter")[0]
                self.assertEqual(pause["kind"], "gc_pause")
                self.assertGreater(self.share_of(pause, "collector"), 0.9)
                # A thread that was asleep anyway loses no time.
                self.assertEqual([wait for wait in self.waits(profile, thread="sleeper", kind="gc_pause") if wait["time"] > pause["time"] / 2], [])
                self.assert_housekeeping_is_idle(profile)


class LockEvents(MonoWaits):
    def test_class_holder_and_whole_stacks(self):
        for suffix in ".mlpd", ".sonde":
            with self.subTest(suffix):
                # Collections move the object, which stays one lock.
                profile = self.record_mono("monitor", monitors_program(), "moving", suffix=suffix)
                (lock,) = [lock for lock in self.json(profile)["runtime"]["monitor"] if lock["class"] == "Bank.Ledger"]
                self.assertEqual([holder["thread"] for holder in lock["holders"]], ["archivist"])
                self.assertRegex(self.sonde("report", profile.log, "--sections", "monitor").stdout, r"Bank\.Ledger 0x\w+\n +100\.0% held by archivist")
                self.assertRegex(self.sonde("report", profile.log, "--event", "lock").stdout, r"Bank\.Ledger 0x")
                waiters = Profile(self, profile.log, "--event", "lock")
                self.assertEqual(waiters.whole_share(), 1)
                self.assertGreater(waiters.share("ThreadStart", *["Monitors:Enter"] * 51), 0.5)

    def test_maxframes_still_limits_them(self):
        profile = self.record_mono("monitor,maxframes=32", monitors_program(), "moving")
        self.assertGreater(Profile(self, profile.log, "--event", "lock").share("[truncated]"), 0.5)

    @needs_stock_profiler
    def test_mprof_report_shows_none_of_the_details(self):
        profile = self.record_mono("monitor,sample-real=1000", monitors_program(), "moving")
        reports = [self.execute(program, "--verbose", "--reports=monitor,sample,jit", profile.log).stdout for program in ("mprof-report", MPROF_REPORT)]
        for report in reports:
            self.assertIn("Lock object", report)
            self.assertNotRegex(report, "sonde (monitor|wait|thread)")
        self.assertEqual(*(re.findall(r"Lock object .*", report) for report in reports))


if __name__ == "__main__":
    main()
