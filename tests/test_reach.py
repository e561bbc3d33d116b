"""Each process is sampled once, however it is started, or is listed with its cause."""

import glob
import os
import re
import shutil
import time

from support import SONDE, Profile, Test, build, main, needs, needs_perf, needs_root, wait_until

BWRAP = ["bwrap", "--unshare-all", "--dev-bind", "/", "/"]


def busy(*flags, **options):
    return build("busy.c", *flags, **options)


class Reach(Test):
    def assert_sampled_once(self, profile, milliseconds=300, margin=0.15):
        self.assert_near(profile.count("main", "keep_busy"), milliseconds, margin * milliseconds, profile.report)
        self.assertNotIn("not sampled", profile.report)
        self.assertNotIn("ld.so", profile.stderr)

    def need_namespaces(self, *launcher, **options):
        if self.execute(*launcher, "true", status=None, **options).returncode:
            self.skipTest("namespaces cannot be made here")


@needs_perf
class WithPerf(Reach):
    def setUp(self):
        super().setUp()
        self.need_perf_as(ordinary=True)

    def test_cleared_environment(self):
        self.assert_sampled_once(self.record("env", "-i", busy(), 0.3, ordinary=True))
        profile = self.record("env", "-u", "LD_PRELOAD", busy(), 0.3, ordinary=True)
        self.assert_sampled_once(profile)
        self.assertIn("the ring engine sampled busy, since its environment lacks", profile.report)

    def test_cleared_environment_stays_clear(self):
        for command in (["A=1", "env"], ["LD_PRELOAD=libm.so.6", "env", "env"], ["bash", "-c", "export -p; env"], [build("starter.c"), "auxv"]):
            self.assertEqual(self.record("env", "-i", *command).stdout, self.execute("env", "-i", *command).stdout)

    def test_large_environment_on_a_small_stack(self):
        self.record("env", "-i", *(f"V{number}=" for number in range(9000)), build("starter.c"), "thread", 1, "/bin/true")

    def test_stalled_collector_is_not_waited_for_again_and_again(self):
        # Each wait would take 0.2 s, and the test would time out.
        script = f"kill -STOP $PPID; sleep 0.6; for i in $(seq 150); do {busy('-static')} 0; sh -c '{busy('-static')} 0; true'; done; kill -CONT $PPID"
        self.record("bash", "-c", script, timeout=25)

    def test_new_events_do_not_count_beside_the_old(self):
        profile = self.record(build("starter.c", "-static"), "crowd", 3, "--", 0.25)
        self.assert_near(profile.count("stay"), 750, 90, profile.report)

    @needs("musl-gcc")
    def test_musl(self):
        for launcher in ([], ["sh", "-c", '"$@"; true', "sh"]):
            profile = self.record(*launcher, busy(compiler="musl-gcc"), 0.3, ordinary=True)
            self.assert_near(profile.count("keep_busy"), 300, 45, profile.report)

    def test_brief_programs_from_their_first_moment(self):
        for manner in ("fork", "vfork", "spawn", "clone"):
            with self.subTest(manner):
                profile = self.record(build("starter.c"), manner, 80, busy("-static"), 0.004, ordinary=True)
                self.assert_sampled_once(profile, 320, 0.25)

    def test_engines_in_turn_count_nothing_twice(self):
        starter, static_starter = build("starter.c"), build("starter.c", "-static")
        for last in (busy(), busy("-static")):
            chain = [starter, "spawn", 2, static_starter, "fork", 2, starter, "fork", 10, last, 0.01]
            profile = self.record(*chain, ordinary=True)
            self.assert_sampled_once(profile, 400)
            self.assertGreater(Profile(self, profile.log, "--process", "busy").total, 0.8 * profile.count("keep_busy"))

    @needs("unshare")
    def test_network_namespace(self):
        for launcher in (["unshare", "-rn"], ["unshare", "-rnpf"], ["unshare", "-U"]):
            self.need_namespaces(*launcher, ordinary=True)
            self.assert_sampled_once(self.record(*launcher, busy(), 0.3, ordinary=True))

    @needs("bwrap")
    def test_sandbox_with_a_root_of_its_own(self):
        self.need_namespaces(*BWRAP, ordinary=True)
        system = [word for folder in glob.glob("/lib*") + ["/usr"] for word in ("--ro-bind", folder, folder)]
        sandbox = ["bwrap", "--unshare-all", *system, "--ro-bind", busy(), "/program"]
        profile = self.record(*sandbox, "/usr/bin/sh", "-c", "/program 0.2; for i in 1 2 3 4 5; do /program 0.02; done", ordinary=True)
        self.assert_sampled_once(profile)
        self.assertGreater(profile.whole_share(), 0.95)
        self.assertGreater(Profile(self, profile.log, "--process", "program").count("keep_busy"), 240)

    @needs_root
    def test_chroot(self):
        for library in re.findall(r"/\S+", self.execute("ldd", busy()).stdout):
            os.makedirs(f"{self.folder}/root{os.path.dirname(library)}", exist_ok=True)
            shutil.copy(library, f"{self.folder}/root{library}")
        shutil.copy(busy(), self.folder / "root/program")
        self.assert_sampled_once(self.record("chroot", "root", "/program", 0.3))

    @needs_root
    @needs("setpriv")
    def test_setuid(self):
        program = shutil.copy(busy(), self.folder / "setuid")
        os.chmod(program, 0o4755)
        if os.statvfs(program).f_flag & os.ST_NOSUID:
            self.skipTest("this file system ignores setuid")
        profile = self.record("setpriv", "--reuid=65534", "--", program, 0.4)
        self.assert_sampled_once(profile, 380, 0.2)
        profile = self.record("sh", "-c", "./setuid 0.1; true", ordinary=True)
        self.assertRegex(profile.report, r"setuid \(pid \d+\) was not sampled: it is setuid or setgid, so that only root")

    def test_program_whose_agent_stays_out(self):
        profile = self.record("sh", "-c", f"ulimit -f 1; {busy()} 0.4", ordinary=True)
        self.assert_sampled_once(profile, 380, 0.2)
        self.assertIn("since its limit on file size", profile.report)

    @needs("strace")
    def test_traced_program_gets_no_signal(self):
        profile = self.record("strace", "-e", "trace=none", busy(), 0.3)
        self.assertLess(profile.stderr.count("--- SIG"), 5)
        self.assertIn("under a debugger or tracer", profile.report)
        self.assertGreater(profile.count("keep_busy"), 200)

    def test_child_of_a_bare_clone(self):
        profile = self.record(build("starter.c"), "clone", 20, "--", 0.015, ordinary=True)
        self.assert_near(profile.count("main", "stay"), 300, 60, profile.report)
        self.assertNotIn("not sampled", profile.report)

    def test_threads_of_a_library_with_its_own_libc(self):
        profile = self.record(build("hidden_threads.c"), "dlmopen", build("hidden_threads.c", "-shared", "-fPIC", "-DLIBRARY"), ordinary=True)
        self.assert_near(profile.count("start_thread", "in_hiding"), 200, 40, profile.report)
        self.assert_near(profile.count("in_the_open"), 200, 30, profile.report)


class WithoutPerf(Reach):
    def record(self, *command, **options):
        return super().record(*command, without_perf=True, ordinary=True, **options)

    def test_cleared_environment(self):
        for words in (["-i"], ["-u", "LD_PRELOAD"]):
            self.assert_sampled_once(self.record("env", *words, "/bin/sh", "-c", f"{busy()} 0.3; true"), margin=0.35)

    @needs("unshare")
    def test_static_program_in_a_pid_namespace_is_listed(self):
        self.need_namespaces("unshare", "-rpf", ordinary=True)
        self.assertIn("statically linked", self.record("unshare", "-rpf", "sh", "-c", f"{busy('-static')} 0; true").report)

    @needs("unshare", "bwrap")
    def test_network_namespace(self):
        before = set(glob.glob("/tmp/sonde-" + "[0-9a-f]" * 16))
        for launcher in (["unshare", "-rn"], BWRAP):
            self.need_namespaces(*launcher, ordinary=True)
            self.assert_sampled_once(self.record(*launcher, busy(), 0.3), margin=0.35)
        self.assertLessEqual(set(glob.glob("/tmp/sonde-" + "[0-9a-f]" * 16)), before)
        profile = self.record(*BWRAP, "--tmpfs", "/tmp", "--bind", SONDE.parents[2], SONDE.parents[2], busy(), 0.7)
        self.assertRegex(profile.report, r"busy \(pid \d+\) was not sampled: it is in another network namespace")
        self.assertGreater(profile.number("of # ms used"), 400, profile.report)

    def test_the_rest_is_listed_with_its_cause(self):
        profile = self.record("sh", "-c", f"{busy('-static')} 0.01; (ulimit -f 1; /bin/true); true")
        self.assertRegex(profile.report, r"busy \(pid \d+\) was not sampled: it is statically linked, and perf_event is refused")
        self.assertRegex(profile.report, r"true \(pid \d+\) was not sampled: its limit on file size")
        self.assertIn("1 process could not be sampled", self.record(busy("-static"), 0.01).stderr)
        profile = self.record(build("starter.c"), "clone", 1, "--", 0.7)
        self.assertRegex(profile.report, r"starter \(pid \d+\) was not sampled: no agent started in it after its fork")


@needs_perf
class Attach(Reach):
    def start_busy(self, *launcher, **options):
        process = self.start(*launcher, busy(), 60, **options)
        self.assertEqual(process.stdout.readline(), "started\n")
        return process

    def attach(self, *options, **run_options):
        log = self.fresh_log()
        self.sonde("record", "-o", log, *options, **run_options)
        return Profile(self, log)

    def pids_in(self, profile):
        return {int(pid) for pid in re.findall(r"of busy, pid (\d+)", self.sonde("report", profile.log, "--threads").stdout)}

    def test_children_that_were_there_before(self):
        parent = self.start_busy("sh", "-c", 'sh -c \'"$@"; true\' sh "$@"; true', "sh")
        profile = self.attach("-p", parent.pid, "-d", 0.4)
        self.assertGreater(profile.count("main", "keep_busy"), 50, profile.report)
        self.assert_near(profile.number("used (#%)"), 100, 12, profile.report)

    def test_several_processes(self):
        first, second = self.start_busy().pid, self.start_busy().pid
        for words in (["-p", f"{first},{second}"], ["-p", first, "-p", f"{second}\n{first}\n"]):
            profile = self.attach(*words, "-d", 0.3)
            self.assertEqual(self.pids_in(profile), {first, second})
            self.assertLess(profile.number("used (#%)"), 115, profile.report)

    def test_ends_with_the_last_process(self):
        brief, long = self.start("sleep", 0.1), self.start(busy(), 0.6)
        self.assertGreater(self.attach("-p", f"{long.pid},{brief.pid}").count("keep_busy"), 300)

    @needs_root
    @needs("setpriv")
    def test_child_of_another_user_is_listed(self):
        self.need_perf_as(ordinary=True)
        program = shutil.copy(busy(), self.folder / "setuid")
        os.chmod(program, 0o4755)
        parent = self.start("sh", "-c", "./setuid 60; true", ordinary=True)
        parent.stdout.readline()
        self.assertRegex(self.attach("-p", parent.pid, "-d", 0.1, ordinary=True).report, r"setuid \(pid \d+\) was not sampled: it is another user's")

    def test_cgroup_as_its_members_come_and_go(self):
        # A plain folder stands in for the cgroup, so sonde attaches to each process, as it does for an ordinary user.
        (self.folder / "service/inner").mkdir(parents=True)
        leaver, joiner, _outsider = self.start_busy(), self.start_busy(), self.start_busy()
        (self.folder / "service/cgroup.procs").write_text(f"{leaver.pid}\n")
        recorder = self.start(SONDE, "record", "--cgroup", "service")
        self.assertIn("recording cgroup", recorder.stderr.readline())

        def sampled():
            return self.sonde("report", "--threads", status=None).stdout

        wait_until(lambda: f"pid {leaver.pid}" in sampled())
        (self.folder / "service/inner/cgroup.procs").write_text(f"{joiner.pid}\n")
        (self.folder / "service/cgroup.procs").write_text("")
        wait_until(lambda: f"pid {joiner.pid}" in sampled())
        self.kill(joiner)
        before = sampled()
        time.sleep(0.3)
        shutil.rmtree(self.folder / "service")
        self.finish(recorder)
        self.assertEqual(self.pids_in(Profile(self, "profile.sonde")), {leaver.pid, joiner.pid})
        times = [re.search(rf"([\d.]+ m?s) [^\n]*pid {leaver.pid}", text)[1] for text in (before, sampled())]
        self.assertEqual(times[0], times[1])


if __name__ == "__main__":
    main()
