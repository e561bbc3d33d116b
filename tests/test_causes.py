"""Why a thread waited: on what, and for whom."""

import json
import os
import re
import shutil
import subprocess
import sys

from browser import Browser
from support import IS_ROOT, IS_X86, SONDE, Profile, Test, build, main, needs, only_in_matrix, printed_numbers, variants, wait_until

WALL = ["--wall"]
FIRST_PID_NAMESPACE = 0xEFFFFFFC
# Each scenario of causes.c, with the kind and the name of what its victim waits on.
SCENARIOS = {
    "two_locks": ("mutex", "(first|second)_lock"),
    "rwlock_of_writer": ("rwlock", "table_lock"),
    "rwlock_of_reader": ("rwlock", "table_lock"),
    "robust_mutex_of_two_processes": ("mutex", "0x[0-9a-f]+"),
    "whole_file_lock": ("file_lock", "/.*/the.lock"),
    "record_lock": ("file_lock", "/.*/the.lock"),
    "pipeline_of_queues": ("condition_variable", "cooked_items"),
    "pipeline_of_threads": ("pipe", r"#\d+"),
    "pipeline_of_processes": ("pipe", r"#\d+"),
    "full_pipe": ("pipe", r"#\d+"),
    "tcp_server": ("socket", "TCP socket to 127.0.0.1:PORT"),
    "tcp_server_by_epoll": ("descriptors", r"TCP socket to 127.0.0.1:PORT, pipe #\d+"),
    "connection_for_each_request": ("socket", "TCP socket to 127.0.0.1:PORT"),
    "unix_server": ("socket", "Unix socket the.socket"),
    "join": ("thread", ""),
    "one_of_two_children": ("child", ""),
    "signal_from_process": ("event", "signalfd"),
}
WITHOUT_AGENT = ["two_locks", "rwlock_of_writer", "whole_file_lock", "pipeline_of_processes", "join"]


class CauseTest(Test):
    def waits(self, log, caller=""):
        waits = json.loads(self.sonde("report", log, "--waits", "--json").stdout)["waits"]
        return [wait for wait in waits if any(caller in name for name in wait["callers"])]

    def blame_share(self, log, victim, culprit):
        """Of the victim's blocked time, the part that is charged to stacks with that word."""
        stacks = Profile(self, log, "--blame", "--state", "blocked").stacks
        parts = [(";".join(frames).partition("[waiting for]"), count) for frames, count in stacks]
        waits = [(blamed, count) for (own, _, blamed), count in parts if victim in own]
        return sum(count for blamed, count in waits if culprit in blamed) / sum(count for _, count in waits)

    def assert_blames(self, log, victim="victim", culprit="culprit"):
        report = self.sonde("report", log, "--waits").stdout
        self.assertGreaterEqual(self.blame_share(log, victim, culprit), 0.9, report)
        self.assertLess(self.blame_share(log, victim, "bystander"), 0.02, report)


class KnownCulprits(CauseTest):
    def test_every_scenario_is_listed(self):
        self.assertCountEqual(self.execute(build("causes.c")).stdout.split(), [*SCENARIOS, "tcp_server_by_polls_that_time_out"])

    def test_object_and_culprit(self):
        for index, (scenario, (kind, name)) in enumerate(SCENARIOS.items()):
            # They take turns at being each user.
            for ordinary in variants([index % 2 == 0], [index % 2 == 1] * IS_ROOT):
                with self.subTest(scenario, ordinary=ordinary):
                    for file in self.folder.glob("the.*"):
                        file.unlink()
                    profile = self.record(build("causes.c"), scenario, options=WALL, ordinary=ordinary)
                    wait = self.waits(profile.log, "victim")[0]
                    self.assertEqual((wait["kind"], wait["idle"]), (kind, False))
                    port = printed_numbers(profile.stdout).get("port", 0)
                    self.assertRegex(wait["name"], "^" + name.replace("PORT", f"{port:.0f}") + "$")
                    self.assert_blames(profile.log)

    def record_attached(self, scenario, *launcher):
        self.need_perf_as()
        program = self.start(build("causes.c"), scenario, "after a line", stdin=subprocess.PIPE)
        recorder = self.start(*launcher, SONDE, "record", "--wall", "-o", log := self.fresh_log(), "-p", program.pid)
        self.assertIn("recording", recorder.stderr.readline())
        program.stdin.write("\n")
        self.finish(program)
        self.finish(recorder)
        return log

    @needs("unshare", "mount")
    def test_attached_with_the_kernels_wakeups(self):
        mounting = ["unshare", "--mount", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing && exec "$@"', "sh"]
        if self.execute(*mounting, "true", status=None).returncode or os.stat("/proc/self/ns/pid").st_ino != FIRST_PID_NAMESPACE:
            self.skipTest("it needs tracefs, and the first pid namespace")
        for scenario in variants(["pipeline_of_queues", "tcp_server"], ["pipeline_of_threads", "signal_from_process", "unix_server", "rwlock_of_reader"]):
            with self.subTest(scenario):
                self.assert_blames(self.record_attached(scenario, *mounting))

    def test_attached(self):
        for scenario in variants(WITHOUT_AGENT[::3], WITHOUT_AGENT[1:3] + WITHOUT_AGENT[4:]):
            with self.subTest(scenario):
                self.assert_blames(self.record_attached(scenario))

    def test_server_with_many_threads_is_not_guessed_at(self):
        self.need_perf_as(ordinary=True)
        log = self.record(build("causes.c", "-static"), "tcp_server", options=WALL, ordinary=True).log
        self.assertGreater(self.blame_share(log, "victim", "[some thread of causes (pid "), 0.8)
        self.assertLess(self.blame_share(log, "victim", "bystander"), 0.02)

    def test_wait_that_times_out_is_not_charged_to_whoever_ran(self):
        log = self.record(build("causes.c"), "tcp_server_by_polls_that_time_out", options=WALL).log
        self.assertGreater(self.blame_share(log, "victim", "[some thread of causes (pid "), 0.4)
        self.assertLess(self.blame_share(log, "victim", "bystander"), 0.02)

    def test_fifo_whose_reader_is_not_recorded(self):
        os.mkfifo(self.folder / "fifo")
        self.start("sh", "-c", "exec <fifo; sleep 0.6; exec cat >/dev/null")
        profile = self.record("sh", "-c", "exec 3<>fifo; (exec 3>&-; exec head -c 100000 /dev/zero >fifo); true", options=WALL)
        self.assertNotIn("Deadlock", profile.report)
        [wait] = [wait for wait in self.waits(profile.log) if wait["call"] == "write"]
        self.assertEqual((wait["name"], wait["idle"]), (str(self.folder / "fifo"), False))
        self.assertEqual(sum(cause["time"] for cause in wait["causes"] if cause["threads"]), 0, wait)

    @needs("unshare")
    def test_in_namespaces_of_its_own(self):
        if self.execute("unshare", "-rpf", "true", status=None).returncode:
            self.skipTest("namespaces are not allowed here")
        self.assert_blames(self.record("unshare", "-rpf", build("causes.c"), "two_locks", options=WALL).log)

    def test_two_mutexes_are_two_rows_with_their_own_holders(self):
        profile = self.record(build("causes.c"), "two_locks", options=WALL, without_perf=True)
        holders = {wait["name"]: wait["causes"][0] for wait in self.waits(profile.log, "victim")}
        self.assertEqual({name: (cause["thread"], cause["relation"]) for name, cause in holders.items()},
                         {"first_lock": ("holder", "holder"), "second_lock": ("sleeper", "holder")})
        self.assertIn("culprit", holders["first_lock"]["stack"])
        self.assertEqual((holders["second_lock"]["call"], holders["second_lock"]["callers"][1]), ("clock_nanosleep", "sleepy_culprit"))
        self.assertRegex(profile.report, r"on mutex first_lock, by causes .*\n +[\d.]+% held by holder \(tid \d+\)")
        threads = self.sonde("report", profile.log, "--threads", "--state", "blocked").stdout
        self.assert_near(sum(float(share) for share in re.findall(r"^ +([\d.]+)% .*\(tid", threads, re.M)), 100, 1)

    def test_blame_follows_a_chain_and_keeps_the_weights(self):
        profile = self.record(build("causes.c"), "pipeline_of_threads", options=WALL)
        blamed = Profile(self, profile.log, "--blame")
        self.assert_near(blamed.total, profile.total, 3)
        chain = ["victim", "[blocked in read: pipe]", "[waiting for]", "pass_on", "[blocked in read: pipe]", "[waiting for]", "produce", "culprit"]
        self.assertGreater(blamed.count(*chain), 0.85 * blamed.count("victim", "blocked"))
        self.assert_near(Profile(self, profile.log, "--blame", "--thread", "causes").count(*chain), blamed.count(*chain), 5)
        totals = {each["name"]: each["total"] for each in json.loads(self.sonde("report", profile.log, "--blame", "--json").stdout)["functions"]}
        self.assertGreater(totals["culprit"], 2.4 * profile.count("culprit") * 1e6)
        timeline = json.loads(self.sonde("export", profile.log, "--blame", "--format", "speedscope").stdout)
        self.assertIn("[waiting for]", [frame["name"] for frame in timeline["shared"]["frames"]])

    def test_log_without_waits_is_refused(self):
        log = self.record("true").log
        for command in (["report", "--waits"], ["export", "--blame", "--format", "folded"]):
            self.assertIn("record with --wall", self.sonde(*command, log, status=2).stderr)


class Languages(CauseTest):
    def check_bank(self, program, lock):
        log = self.record(program, options=WALL).log
        first = self.waits(log)[0]
        self.assertEqual((first["kind"], first["name"]), ("mutex", lock))
        self.assertIn("transfer", first["callers"][0])
        self.assert_blames(log, "transfer", "audit")
        return log

    def test_std_mutex_beside_an_idle_pool(self):
        waits = self.waits(self.check_bank(build("std_locks.cc"), "bank::accounts_lock"))
        self.assertEqual(waits[0]["who"], "2 threads named teller-*")
        pool = next(wait for wait in waits if wait["kind"] == "condition_variable")
        self.assertEqual((pool["who"], pool["idle"]), ("8 threads named pool-*", True))
        self.assertGreater(pool["time"], waits[0]["time"])

    def test_producers_at_a_full_queue_are_not_idle(self):
        log = self.record(build("queues.c"), "slow_middle", options=WALL).log
        self.assertEqual([(wait["kind"], wait["idle"]) for caller in ("queue_push", "next_job") for wait in [max(self.waits(log, caller), key=lambda each: each["time"])]],
                         [("condition_variable", False), ("condition_variable", True)])

    def test_threads_that_take_turns_are_not_idle(self):
        script = """if True:
            import threading, time
            lock, end = threading.Lock(), time.time() + 0.5
            def work():
                while time.time() < end:
                    with lock: time.sleep(0.01)
                    time.sleep(0.001)
            for _ in range(6): threading.Thread(target=work).start()"""
        first = self.waits(self.record(sys.executable, "-c", script, options=WALL).log)[0]
        self.assertEqual((first["kind"], first["threads"], first["idle"]), ("semaphore", 6, False))
        self.assertIn(first["causes"][0]["call"], ("clock_nanosleep", "pselect6", "select"))

    @needs("rustc")
    def test_rust(self):
        self.check_bank(build("std_locks.rs"), "std_locks::ACCOUNTS")

    def test_gil(self):
        script = """if True:
            import threading, time
            end = time.time() + 0.6
            def hog():
                print("hog", threading.get_native_id())
                while time.time() < end: sum(range(2000))
            threading.Thread(target=hog).start()
            while time.time() < end: time.sleep(0.001)"""
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            self.skipTest("this Python has no GIL")
        profile = self.record(sys.executable, "-c", script, options=WALL)
        wait = max((wait for wait in self.waits(profile.log) if wait["kind"] == "gil"), key=lambda wait: wait["time"])
        held = sum(cause["time"] for cause in wait["causes"] if cause.get("tid") == printed_numbers(profile.stdout)["hog"])
        self.assertGreater(held, 0.8 * wait["time"], wait)

    def test_condition_variables_of_the_first_version_still_work(self):
        if not IS_X86:
            self.skipTest("only x86-64 has two versions")
        self.assertEqual(self.record(build("old_conditions.c"), options=WALL).stdout, "ok\n")


class Deadlocks(CauseTest):
    def record_hang(self, scenario):
        recorder = self.start(SONDE, "record", "--wall", "-o", log := self.fresh_log(), "--", build("deadlocks.c"), scenario, ordinary=True)
        self.assertEqual(recorder.stdout.readline(), "ready\n")
        wait_until(lambda: self.sonde("report", log, status=None).stdout.startswith("Deadlock"))
        os.killpg(recorder.pid, 15)
        self.finish(recorder, status=None)
        return log, json.loads(self.sonde("report", log, "--json").stdout)["deadlocks"]

    def test_two_mutexes(self):
        log, [cycle] = self.record_hang("two_mutexes")
        self.assertCountEqual([(each["thread"], each["name"], each["waits_for"].split()[0]) for each in cycle],
                              [("lefty", "right_fork", "righty"), ("righty", "left_fork", "lefty")])
        for options in ([], ["--blame"], ["--waits"], ["--thread", "lefty"]):
            first, _, rest = self.sonde("report", log, *options).stdout.partition("Wall-clock profile")
            self.assertRegex(first, r"(?s)^Deadlock: 2 threads(?=.*left_handed)(?=.*right_handed)")
            self.assertNotIn("left_handed", rest.partition("slept throughout, left out")[2].split("waiting for")[0])

    def test_other_cycles(self):
        for scenario, kinds in (("join_with_mutex", ["thread", "mutex"]), ("own_mutex", ["mutex"]), ("child_with_full_pipe", ["child", "pipe"])):
            with self.subTest(scenario):
                self.assertCountEqual([each["kind"] for cycle in self.record_hang(scenario)[1] for each in cycle], kinds)

    def test_attached(self):
        program = self.start(build("deadlocks.c"), "two_mutexes")
        self.assertEqual(program.stdout.readline(), "ready\n")
        self.sonde("record", "--wall", "-p", program.pid, "-d", 0.3)
        self.assertRegex(self.sonde("report").stdout, "^Deadlock: 2 threads")

    def test_what_only_looks_like_one(self):
        for scenario in ("mutex_as_semaphore", "mutex_as_gate", "cycle_with_timeout", "heavy_contention"):
            with self.subTest(scenario):
                report = self.record(build("deadlocks.c"), scenario, options=WALL).report
                self.assertIn("_fork", report)
                self.assertNotIn("Deadlock", report)

    def test_holder_that_has_ended(self):
        log = self.record(build("deadlocks.c"), "holder_that_ended", options=WALL).log
        self.assertRegex(self.sonde("report", log, "--waits").stdout, r"held by .*, which had ended")

    @needs("chromium")
    def test_page(self):
        self.sonde("export", self.record_hang("two_mutexes")[0], "-o", "page.html")
        browser = Browser(self.folder)
        self.addCleanup(browser.close)
        browser.open((self.folder / "page.html").as_uri())
        self.assertRegex(browser.evaluate("document.querySelector('#deadlocks').innerText"), r"(?s)^Deadlock: 2 threads.*left_handed")
        self.assertRegex(browser.evaluate("document.querySelector('#waits').innerText"), r"(?s)mutex left_fork in .*held by lefty")
        self.assertEqual(browser.seen("Runtime.exceptionThrown"), [])


class RealPrograms(CauseTest):
    @needs("make")
    def test_make(self):
        (self.folder / "Makefile").write_text(f"all: slow quick\nslow: ; {build('busy.c')} 0.6\nquick: ; sleep 0.02\n")
        self.assertGreater(self.blame_share(self.record("make", "-j2", options=WALL).log, "__libc_start_main", "keep_busy"), 0.8)

    @only_in_matrix
    def test_postgresql_with_two_sessions_after_one_row(self):
        initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *map(str, sorted(self.folder.parents[-1].glob("usr/lib/postgresql/*/bin")))]))
        if not initdb:
            self.skipTest("PostgreSQL is not installed")
        script = f"""PATH={os.path.dirname(initdb)}:$PATH
            ask() {{ psql -qtAh "$PWD" postgres "$@"; }}
            postgres -D data -k "$PWD" -c listen_addresses= -c jit=off 2>/dev/null & server=$!
            until pg_isready -qh "$PWD"; do sleep 0.1; done
            ask -c 'create table t (i int); insert into t values (1)'
            ask -c begin -c 'update t set i = 2' -c '\\! touch locked' -c 'select count(md5(g::text)) from generate_series(1, 2000000) g' -c commit &
            until [ -e locked ]; do sleep 0.02; done
            ask -c 'update t set i = 3'
            kill -INT $server; wait"""
        self.execute(initdb, "-D", "data", "--no-sync", ordinary=True)
        log = self.record("sh", "-c", script, options=WALL, ordinary=True).log
        self.assert_blames(log, "ProcSleep", "standard_ExecutorRun")
        self.assertEqual([wait["idle"] for caller in ("ProcSleep", "WalWriterMain") for wait in self.waits(log, caller)[:1]], [False, True])


if __name__ == "__main__":
    main()
