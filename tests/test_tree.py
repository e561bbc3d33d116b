"""One true profile of the whole process tree."""

import json
import re
import shutil

from support import SONDE, Profile, Test, build, main, needs, needs_perf, needs_root, only_in_matrix, printed_numbers, wait_until

RING = ["--engine", "ring"]


class Coverage(Test):
    def test_processes_and_threads_have_names(self):
        profile = self.record("sh", "-c", f"{build('busy.c')} 0.2 | cat; {build('endings.c')} exit", status=3)
        threads = self.sonde("report", profile.log, "--threads").stdout
        self.assertRegex(threads, r"busy  \(tid (\d+) of busy, pid \1\)")
        self.assertRegex(threads, r"helper  \(tid \d+ of endings,")
        self.assertGreater(Profile(self, profile.log, "--threads").count("helper", "background"), 50)
        self.assertNotIn("Missing", profile.report)

    def test_command_lines_tell_processes_apart(self):
        padding = [f"--option-{number}" for number in range(900)]
        script = f'for name in first second; do "$0" 0.1 0 {" ".join(padding[:40])} $name.c {" ".join(padding)}; done'
        for flags in ([], ["-static"])[:1 + self.has_perf()]:
            profile = self.record("sh", "-c", script, build("busy.c", *flags))
            table = self.sonde("report", profile.log, "--by", "process").stdout
            for name in ("first", "second"):
                self.assertRegex(table, rf"busy  \(pid \d+\)  .{{0,160}}{name}\.c.{{0,160}}\n")
            rows = json.loads(self.sonde("report", profile.log, "--by", "process", "--process", "0 *second.c", "--json").stdout)["processes"]
            self.assertEqual([row["command"][-12:] for row in rows if row["name"] == "busy"], [padding[-1]])

    def test_daemons_are_waited_for_only_if_asked(self):
        busy = build("busy.c")
        script = f"({busy} 0.5 > result 2>&1 &)"
        self.assertLess(self.record("sh", "-c", script).count("keep_busy"), 400)
        wait_until(lambda: (self.folder / "result").exists() and (self.folder / "result").read_text() == "started\nok\n")
        self.assert_near(self.record("sh", "-c", script, options=["--wait-all"]).count("keep_busy"), 500, 50)

    @needs_root
    @needs("unshare")
    def test_pid_namespace(self):
        if self.execute("unshare", "--pid", "--fork", "true", status=None).returncode:
            self.skipTest("pid namespaces are not allowed here")
        profile = self.record("unshare", "--pid", "--fork", "sh", "-c", f"{build('busy.c')} 0.3; sleep 0.3", options=["--wall"])
        self.assertGreater(profile.count("main", "keep_busy"), 270)
        self.assertGreater(profile.count("[blocked in clock_nanosleep: timer]"), 250)


class Fairness(Test):
    def check_parts(self, manner, margin, *launcher, **options):
        self.need_perf_as(**options)
        profile = self.record(*launcher, build("brief_and_periodic.c"), manner, **options)
        seconds = printed_numbers(profile.stdout)
        first, second = profile.count("first_part"), profile.count("second_part")
        self.assert_near(first / (first + second), seconds["first_part"] / sum(seconds.values()), margin, profile.report)
        return profile

    @needs_perf
    def test_processes_briefer_than_a_period(self):
        self.check_parts("processes", 0.06, ordinary=True)
        self.check_parts("processes", 0.06, options=RING)

    @needs_perf
    def test_work_with_the_period_of_the_sampler(self):
        self.check_parts("cpu", 0.05)

    @needs_perf
    @only_in_matrix
    def test_loop_that_times_itself(self):
        self.check_parts("self_timed", 0.05)
        # The child of a shell has inherited its events.
        self.check_parts("self_timed", 0.05, "sh", "-c", '"$@"; true', "sh", options=RING)

    @needs_perf
    def test_thread_that_is_often_preempted(self):
        self.check_parts("preempted", 0.05)

    @needs_perf
    def test_brief_threads(self):
        for label, flags in (("agent", []), ("ring", ["-static"])):
            with self.subTest(label):
                profile = self.record(build("../cases/short_threads.c", *flags))
                brief, steady = profile.count("brief_task"), profile.count("steady_task")
                self.assert_near(brief / (brief + steady), 0.5, 0.04, profile.report)

    @needs_perf
    def test_summary_names_the_clock_that_took_over(self):
        profile = self.record(build("deny.c"), "errno", "perf_event_open", build("busy.c"), 0.3)
        self.assertGreater(profile.number("but CPU timers alone for #% of the time"), 90, profile.report)
        self.assertIn("perf_event was refused to their process", profile.report)

    @needs_root
    @needs("setpriv")
    def test_full_rate_after_dropping_privileges(self):
        self.need_perf_as(ordinary=True)
        profile = self.record("setpriv", "--reuid=65534", "--", build("busy.c"), 0.5)
        self.assertGreater(profile.number("CPU: # Hz delivered"), 900, profile.report)

    def test_kernel_that_does_not_tell_its_tick(self):
        profile = self.record(build("deny.c"), "errno", "clock_getres", build("busy.c"), 0.5, without_perf=True)
        self.assert_near(profile.count("keep_busy"), 500, 60, profile.report)


class NothingLost(Test):
    def test_code_whose_file_is_gone(self):
        for ordinary in (False, True):
            shutil.copy(build("vanishing.c"), self.folder / "vanishing")
            for name in ("first", "other"):
                shutil.copy(build("vanishing.c", "-shared", "-fPIC", f"-DWORK={name}_work"), self.folder / name)
            profile = self.record("./vanishing", "first", "other", ordinary=ordinary)
            for name in ("first_work", "other_work"):
                self.assert_near(profile.count("_start", "main", "dlopen", "on_load", name), 100, 25)

    def test_abrupt_endings(self):
        for ending, status in (("exit", 3), ("crash", 132), ("kill", 137)):
            with self.subTest(ending):
                profile = self.record(build("endings.c"), ending, options=["-F", 10000], status=status)
                self.assert_near(profile.count("main", "last_work"), 3000, 300)
                self.assert_near(profile.number("used (#%)"), 100, 8)
                self.assertNotIn("Warning", profile.report)

    def test_more_stacks_than_the_collector_keeps(self):
        for suffix in (".sonde", ".mlpd"):
            log = self.fresh_log(suffix)
            result = self.sonde("record", "--wall", "-F", 2000, "-o", log, "--", build("many_stacks.c"))
            report = self.sonde("report", log, "--sleepers").stdout
            self.assertIn("100.0% whole", report)
            self.assertNotIn("[damaged]", report)
            for name in ("wander", "only_sleep"):
                seconds = float(re.search(rf"% +([\d.]+) s [^%]+ {name} ", report)[1])
                self.assert_near(seconds, printed_numbers(result.stdout)["elapsed"], 0.12 * seconds, name)

    def test_sonde_under_sonde(self):
        outer = self.record(SONDE, "record", "-o", "inner.sonde", "--", build("busy.c"), 0.3)
        self.assert_near(Profile(self, "inner.sonde").count("keep_busy"), 300, 30)
        self.assertIn("its agent reports to another sonde", outer.report)
        self.assertLess(outer.count("keep_busy"), 345)


if __name__ == "__main__":
    main()
