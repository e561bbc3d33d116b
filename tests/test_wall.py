"""Wall-clock profiles."""

import concurrent.futures
import http.client
import os
import re
import shutil
import socket

from support import IS_X86, MONO_ENVIRONMENT, SONDE, Profile, Test, build, main, needs, needs_mono, printed_numbers, variants, wait_until

EPOLL_WAIT, PAUSE = ("epoll_wait", "pause") if IS_X86 else ("epoll_pwait", "ppoll")
WALL = ["--wall"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Undisturbed(Test):
    def test_blocking_calls(self):
        for frequency in variants([10000], [1000]):
            for name, setting in self.each_setting():
                with self.subTest(name, frequency=frequency):
                    profile = self.record(build("never_retries.c"), options=[*WALL, "-F", frequency], **setting)
                    self.assertEqual(profile.stdout, "ok\n")
                    self.assertGreater(profile.count("never_retry", "[blocked in recvfrom: socket]"), 0)

    @needs_mono
    def test_blocking_calls_through_pinvoke(self):
        shutil.copy(build("never_retries.c", "-shared", "-fPIC"), self.folder / "never_retries.so")
        for frequency in variants([10000], [1000]):
            for clock in ("perf", "timers"):
                with self.subTest(frequency=frequency, clock=clock):
                    profile = self.record_mono(f"sample-real={frequency}", build("NeverRetries.cs"), suffix=".sonde",
                                               env={"SONDE_CLOCK": clock})
                    self.assertEqual(profile.stdout, "ok\n")
                    self.assertGreater(profile.count("NeverRetries:Main", "never_retry", EPOLL_WAIT), 0)


class Shares(Test):
    def test_waits_mixed_with_computation(self):
        for flag in variants(["-O2"], ["-O0", "-fno-omit-frame-pointer"]):
            settings = list(self.each_setting())
            for name, setting in settings if flag == "-O2" else variants(settings[:1], settings[1:]):
                with self.subTest(name, flag=flag):
                    profile = self.record(build("waits.c", flag), 3, options=WALL, **setting)
                    seconds = printed_numbers(profile.stdout)
                    total = sum(seconds.values())
                    for function, spent in seconds.items():
                        self.assert_near(profile.share("_start", "main", function), spent / total, 0.03 + profile.stolen / total, function)
                    self.assert_near(profile.total / 1000, total, 0.05 * total)
                    self.assertGreaterEqual(profile.whole_share(), 0.99)
                    self.assertEqual(profile.count("main", "read_into_array"), profile.count("wait_reading", "read_into_array"))

    def test_kernel_without_schedstat(self):
        profile = self.record(build("waits.c", "-O2"), 3, options=WALL, env={"LD_PRELOAD": str(build("no_schedstat.c", "-shared", "-fPIC"))})
        seconds = printed_numbers(profile.stdout)
        total = sum(seconds.values())
        for function, spent in seconds.items():
            self.assert_near(profile.share("_start", "main", function), spent / total, 0.05 + profile.stolen / total, function)
        self.assertIn("no schedstat", profile.report)

    def test_time_waiting_for_a_cpu(self):
        one_cpu = {min(os.sched_getaffinity(0))}
        busy = build("busy.c")
        profile = self.record("sh", "-c", f"{busy} 0.4 & {busy} 0.4 & {busy} 0.4 & wait", options=WALL,
                              preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
        runnable = profile.count("keep_busy", "[waiting for a CPU]")
        self.assert_near(profile.count("keep_busy") - runnable, 1200, 120)
        self.assertGreater(runnable, 1800)
        self.assertLess(profile.count("keep_busy", "blocked"), 30)
        self.assert_near(profile.number("that they lived (#%)"), 100, 5)

    def test_one_thread_wakes_among_many_that_sleep(self):
        profile = self.record(build("sleepers.c"), 300, 2.4, "relay", options=WALL)
        seconds = printed_numbers(profile.stdout)
        for name in ("first_sleep", "second_sleep"):
            self.assert_near(profile.count(name), seconds[name] * 1000, 250, name)

    def test_brief_wait_after_a_long_one_among_many_threads(self):
        profile = self.record(build("queues.c"), "large_pool", options=WALL)
        self.assert_near(profile.count("brief_wait") / 1000 / printed_numbers(profile.stdout)["brief_wait"], 1, 0.35)

    def test_kinds_of_wait(self):
        for suffix in (".sonde", ".mlpd"):
            (self.folder / "fifo").unlink(missing_ok=True)
            profile = self.record(build("wait_kinds.c"), options=WALL, suffix=suffix, ordinary=True)
            for function, wait in [("on_pipe", "read: pipe"), ("on_socket", "read: socket"), ("on_file", "openat: file"),
                                   ("on_both", f"{EPOLL_WAIT}: socket, pipe"), ("on_thread", "futex: thread"),
                                   ("on_child", "wait4: child"), ("nanosleep", "clock_nanosleep: timer")]:
                self.assertGreater(profile.count(function, f"[blocked in {wait}]"), 330, function)
            self.assertGreater(profile.count("on_alternate_stack", "in_handler", f"[blocked in {PAUSE}: signal]"), 330)
            self.assertGreaterEqual(profile.whole_share(), 0.99)

    def test_dead_frames_are_not_taken_for_callers(self):
        # On aarch64, the stack protector makes GCC put a frame's record above its locals.
        flags = ("-fstack-protector-strong", "-fno-omit-frame-pointer", "-momit-leaf-frame-pointer")
        library = build("dead_frames.c", *flags, "-DLIBRARY", "-shared", "-fPIC")
        profile = self.record(build("dead_frames.c", *flags, library), options=WALL)
        self.assertGreater(profile.count("in_leaf", "blocked"), 600)
        self.assertEqual([frames for frames, _ in profile.stacks if "in_leaf" in frames and "returned" in str(frames)], [])
        for size in (16, 32, 48, 64, 80, 96, 112, 128, 272, 288, 304, 320):
            self.assertGreater(profile.count("main", "by_name", f"wait_above_{size}", "in_leaf", "blocked"), 0, size)

    def test_process_that_cannot_be_looked_into(self):
        profile = self.record(build("wait_kinds.c"), "hidden", options=WALL, ordinary=True)
        self.assertIn("PR_SET_DUMPABLE", profile.report)
        self.assertGreater(profile.count("[incomplete]", "[blocked]"), 6 * 300)


class Reports(Test):
    def test_sleepers_are_set_apart_but_exported(self):
        for suffix in (".sonde", ".mlpd"):
            profile = self.record(build("sleepers.c"), 200, 1, options=WALL, suffix=suffix)
            workers, sleepers = profile.report.split("Threads that slept throughout")
            self.assertNotIn("wait_forever", workers)
            self.assertGreater(float(re.search(r"([\d.]+)%[^%]+keep_busy", workers)[1]), 70)
            self.assertRegex(sleepers, r" 200  \[blocked in futex: lock\]\n +in wait_forever")
            self.assertGreater(profile.share("wait_forever"), 0.99)
            self.assertIn("on mutex never, by 200 threads", self.sonde("report", profile.log, "--waits").stdout.partition("slept throughout")[0])
        self.assertIn("wait_forever  (sleepers)", self.sonde("report", profile.log, "--sleepers").stdout)

    def test_thread_that_switches_very_often_is_still_accounted_for(self):
        profile = self.record("sh", "-c", "head -c 400000 /dev/zero | dd bs=1 status=none | dd bs=1 status=none >/dev/null", options=WALL)
        self.assert_near(profile.number("that they lived (#%)"), 100, 15)

    def test_filter_by_state(self):
        log = self.record(build("waits.c", "-O2"), 0.5, options=WALL).log
        everything, on_cpu, off_cpu = (Profile(self, log, *state) for state in ([], ["--state=on-cpu"], ["--state=off-cpu"]))
        self.assertEqual(on_cpu.total + off_cpu.total, everything.total)
        self.assertEqual(on_cpu.count("blocked"), 0)
        self.assertGreater(on_cpu.share("compute"), 0.5)
        self.assertGreater(off_cpu.share("blocked"), 0.5)
        self.assertNotIn("compute", self.sonde("report", log, "--state", "blocked").stdout)

    def test_log_grows_with_activity_alone(self):
        sizes = [self.record(build("sleepers.c"), threads, 1, options=WALL).log.stat().st_size for threads in (0, 500)]
        self.assertLess(sizes[1] - sizes[0], 500 * 80)

    def test_hung_program_shows_where_it_is_stuck(self):
        self.start(SONDE, "record", "--wall", "--", build("wait_kinds.c"), "hang")
        wait_until(lambda: (self.folder / "profile.sonde").exists() and (self.folder / "profile.sonde").stat().st_size)
        wait_until(lambda: Profile(self, "profile.sonde").count("main", f"[blocked in {PAUSE}: signal]") > 500)
        self.assertGreater(Profile(self, "profile.sonde").count("on_pipe"), 900)

    @needs_mono
    def test_killed_mono_shows_its_waits(self):
        for suffix in (".sonde", ".mlpd"):
            profile = self.record_mono("sample-real=1000", build("OneBusy.cs"), 1, "kill", suffix=suffix, status=-9)
            self.assertGreater(profile.count("OneBusy:WaitForever", "[blocked in futex: lock]"), 4 * 750)
            self.assertGreaterEqual(profile.whole_share(), 0.99)


class Servers(Test):
    @needs("redis-check-rdb", "redis-benchmark", "redis-cli")
    def test_redis_under_load(self):
        # Debian's redis-server package adds this link to redis-tools, and a service that is not wanted here.
        (self.folder / "redis-server").symlink_to(shutil.which("redis-check-rdb"))
        port = free_port()
        server = self.start(SONDE, "record", "--wall", "--", "./redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
        wait_until(lambda: "PONG" in self.execute("redis-cli", "-p", port, "ping", status=None).stdout)
        self.execute("redis-benchmark", "-h", "127.0.0.1", "-p", port, "-n", 30000, "-c", 2, "-t", "set,get", "-q")
        self.execute("redis-cli", "-p", port, "shutdown")
        self.finish(server)
        profile = Profile(self, "profile.sonde")
        waits = sum(count for frames, count in profile.stacks if "aeMain" in frames and "epoll_wait: socket" in frames[-1])
        self.assertGreater(waits, 0.9 * profile.count("aeMain", "blocked"))
        self.assertGreater(waits, 20)
        self.assertGreater(profile.count("aeMain", "readQueryFromClient"), 20)
        self.assertGreaterEqual(profile.whole_share(), 0.99)
        self.assertIn("bioProcessBackgroundJobs", profile.report.split("Threads that slept throughout")[1])

    @needs_mono
    def test_http_listener_with_a_slow_handler(self):
        port = free_port()
        server = self.start("mono", "--profile=sonde:sample-real=1000", build("SlowServer.cs"), port, env=MONO_ENVIRONMENT)
        self.assertEqual(server.stdout.readline(), "listening\n")

        def get(path):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
            connection.request("GET", path)
            self.assertEqual(connection.getresponse().read(), b"ok")
            connection.close()

        with concurrent.futures.ThreadPoolExecutor(3) as clients:
            list(clients.map(get, ["/"] * 79))
        get("/quit")
        self.finish(server)
        profile = Profile(self, "output.mlpd")
        database, cache = (profile.count("SlowServer:Handle", name, "blocked") for name in ("AskDatabase", "AskCache"))
        self.assertGreater(database, 0.85 * 80 * 30)
        self.assert_near(database / (database + cache), 0.75, 0.05)
        self.assertGreaterEqual(profile.whole_share(), 0.99)
        self.assertIn("in SlowServer:AskDatabase () < SlowServer:Handle", profile.report.split("slept throughout")[0])


if __name__ == "__main__":
    main()
