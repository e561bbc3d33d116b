"""sonde stat and sonde doctor."""

import json
import re
import statistics

from support import SONDE, Test, build, main, needs, needs_no_pmu, needs_perf, needs_root


def program():
    return build("events.c", "-no-pie")


@needs_perf
class Stat(Test):
    def stat(self, *arguments, **options):
        return json.loads(self.sonde("stat", "--json", *arguments, **options).stdout)

    @needs("perf")
    def test_agrees_with_perf_on_page_faults(self):
        command = ["sh", "-c", f"{program()} faults 2000; {program()} brief 200"]
        for ordinary in (False, True):
            self.need_perf_as(ordinary)
            by_perf = self.execute("perf", "stat", "-x,", "-e", "page-faults", *command, ordinary=ordinary).stderr
            expected = float(re.search(r"^(\d+),,page-faults", by_perf, re.M)[1])
            self.assertGreater(expected, 24000)
            self.assert_near(self.stat("-e", "page-faults", "--", *command, ordinary=ordinary)["events"]["page-faults"]["mean"], expected, expected / 100)

    def test_statistics_of_runs(self):
        script = f"echo >>runs; exec {program()} faults $(($(wc -l <runs) * 100))"
        result = self.stat("-r", 4, "-e", "faults,task-clock", "--", "sh", "-c", script)
        faults = result["events"]["faults"]
        self.assertEqual(result["runs"], 4)
        self.assert_near(faults["max"] - faults["min"], 3000, 50)
        self.assert_near(faults["mean"], statistics.mean(faults["values"]), 1e-6)
        self.assert_near(faults["stddev"], statistics.stdev(faults["values"]), 1e-6)
        self.assert_near(faults["ci95"][1] - faults["mean"], 3.182 * faults["stddev"] / 2, 1)
        self.assert_near(faults["per_cpu_second"], faults["mean"] / result["events"]["task-clock"]["mean"] * 1e9, 1)

    def test_running_process_with_its_future_threads(self):
        target = self.start(program(), "brief", 500, stdin=-1)
        counter = self.start(SONDE, "stat", "--json", "-e", "page-faults", "-p", target.pid)
        self.assertIn("Ctrl-C", counter.stderr.readline())
        target.stdin.close()
        self.assert_near(json.loads(self.finish(counter).stdout)["events"]["page-faults"]["mean"], 10000, 200)

    def test_text_leaves_stdout_to_the_program(self):
        result = self.sonde("stat", "-r", 2, "--", "echo", "hello")
        self.assertEqual(result.stdout, "hello\nhello\n")
        self.assertRegex(result.stderr, r"%  page-faults +[\d,]+ a second of CPU time")

    def test_failing_command_is_an_error_and_a_missing_one_loses_no_file(self):
        self.assertIn("status 3", self.sonde("stat", "-r", 5, "--json", "-o", "out", "--", "sh", "-c", "exit 3", status=2).stderr)
        self.assertIn("no such program", self.sonde("stat", "-o", "out", "--", "no-such-program", status=2).stderr)
        result = json.loads((self.folder / "out").read_text())
        self.assertEqual((result["runs"], result["exit_status"]), (1, 3))

    @needs_no_pmu
    def test_default_events_that_are_missing_are_named(self):
        result = self.stat("--", "true")
        self.assertIn("no PMU", result["not_counted"]["cycles"])
        self.assertNotIn("cycles", result["events"])


class Doctor(Test):
    def test_covers_each_subject(self):
        for ordinary in (False, True):
            text = self.sonde("doctor", ordinary=ordinary).stdout
            for subject in ("perf_event", "seccomp", "Tick rate", "PMU", "ptrace scope", "Runtime", "Debug symbols"):
                self.assertRegex(text, rf"(ok|limited) +{subject}")

    def doctor(self, *wrapper, ordinary=False, **settings):
        return self.execute(*wrapper, SONDE, "doctor", ordinary=ordinary, env=self.mock_kernel(**settings)).stdout

    def test_finds_a_filter_and_survives_it(self):
        for answer in ("errno", "kill"):
            text = self.doctor(build("deny.c"), answer, "perf_event_open", perf_event_paranoid=2)
            self.assertRegex(text, r"limited +seccomp .*\n +to lift it: .*PERFMON")
            self.assertRegex(text, r"Sampling .* CPU timers")

    def test_does_not_advise_cap_perfmon_where_it_is_not_enough(self):
        for level in (3, 4):
            text = self.doctor(build("deny.c"), "errno", "perf_event_open", ordinary=True, perf_event_paranoid=level)
            self.assertNotIn("PERFMON", text)
            self.assertRegex(text, r"limited +perf_event .*\n +to lift it: .*paranoid=1\nlimited +seccomp .*\n +to lift it: .*seccomp profile")

    @needs_root
    @needs("setpriv", "prlimit", "unshare")
    def test_goes_by_capabilities_and_not_by_the_user(self):
        def doctor(*wrapper, **options):
            return self.doctor("prlimit", "--memlock=65536", *wrapper, ptrace_scope=1, perf_event_paranoid=2, **options)

        both = "+sys_ptrace,+ipc_lock"
        with_both = ["setpriv", "--reuid=65534", f"--inh-caps={both}", f"--ambient-caps={both}"]
        if self.execute(*with_both, "unshare", "-U", "true", status=None).returncode:
            self.skipTest("root lacks capabilities or user namespaces here")
        self.assertRegex(doctor(*with_both), r"ok +ptrace scope .*also with -p\nok +Locked memory")
        self.assertRegex(doctor("setpriv", "--bounding-set=-sys_ptrace,-ipc_lock"), r"limited +ptrace scope .*\n.*\nlimited +Locked memory")
        self.assertRegex(doctor("unshare", "-Ur"), r"ok +ptrace scope .*inside this user namespace\nlimited +Locked memory")


if __name__ == "__main__":
    main()
