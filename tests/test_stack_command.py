"""`sonde stack`, on running processes and on core files."""

import concurrent.futures
import json
import os
import pathlib
import random
import re
import resource
import shutil
import signal
import struct
import unittest

from support import IS_ROOT, IS_X86, SONDE, TESTS, Test, build, main, needs, needs_perf, needs_root, wait_until

# Any other pattern would put the core elsewhere.
needs_kernel_cores = unittest.skipUnless(
    re.fullmatch(r"core[^/]*\n", pathlib.Path("/proc/sys/kernel/core_pattern").read_text()) and resource.getrlimit(resource.RLIMIT_CORE)[1] == -1,
    "the kernel writes no core into the current folder")
YAMA = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")
YAMA_ALLOWS = not YAMA.exists() or YAMA.read_text() == "0\n"
needs_ptrace = unittest.skipUnless(IS_ROOT or YAMA_ALLOWS, "Yama lets this user read only its own children")
needs_ptrace_for_all = unittest.skipUnless(YAMA_ALLOWS, "Yama lets an ordinary user read only its own children")
needs_32_bit = unittest.skipUnless(IS_X86 and pathlib.Path("/usr/lib32/libc.a").exists(), "libc6-dev-i386 is not installed")
FLAGS_32_BIT = "-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"


def line_of(text):
    return next(number for number, line in enumerate((TESTS / "programs/snapshots.c").read_text().splitlines(), 1) if text in line)


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


def threads_in(snapshot, function):
    return [thread for thread in snapshot["threads"] if function in functions(thread)]


class StackTest(Test):
    def stack(self, *arguments, wrapper=(), **options):
        result = self.execute(*wrapper, SONDE, "stack", "--json", *arguments, **options)
        self.assertEqual(result.stderr, "")
        return json.loads(result.stdout)

    def ready(self, *command, **options):
        process = self.start(*command, **options)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def settle(self, pid, blocked):
        """Waits until so many of its threads sleep, and have not run since the last look."""
        def states():
            return {task: (task / "schedstat").read_text() for task in pathlib.Path(f"/proc/{pid}/task").iterdir()
                    if (task / "stat").read_text().rsplit(") ")[-1][0] == "S"}

        seen = [{}]
        wait_until(lambda: seen.append(states()) or len(seen[-1].items() & seen[-2].items()) >= blocked)

    def hang(self, scenario, blocked, *flags, source="snapshots.c", **options):
        # Small stacks and one arena keep a core small.
        pid = self.ready("sh", "-c", 'ulimit -s 256; exec "$@"', "sh", build(source, *flags), scenario, env={"MALLOC_ARENA_MAX": "1"}, **options).pid
        self.settle(pid, blocked)
        return pid

    def gcore(self, pid):
        self.execute("gcore", "-o", "saved", pid)
        return self.folder / f"saved.{pid}"

    def assert_calls(self, thread, *names):
        """The stack is whole, and has these functions, innermost first."""
        self.assertEqual(thread["stack"], "whole", thread)
        self.assertEqual([name for name in functions(thread) if name in names], list(names), functions(thread))

    def assert_deadlock(self, snapshot):
        (lefty,), (righty,) = threads_in(snapshot, "left_handed"), threads_in(snapshot, "right_handed")
        self.assertEqual([sorted(cycle) for cycle in snapshot["deadlocks"]], [sorted([lefty["tid"], righty["tid"]])])
        for waiter, lock, holder in ((lefty, "right_fork", righty), (righty, "left_fork", lefty)):
            wait = waiter["wait"]
            self.assertEqual((waiter["stack"], wait["kind"], wait["name"]), ("whole", "mutex", lock))
            self.assertEqual([wait["other"][key] for key in ("relation", "pid", "tid")], ["holder", snapshot["pid"], holder["tid"]])
        return lefty

    def assert_refused(self, arguments, *words, **options):
        result = self.sonde("stack", *arguments, status=2, **options)
        self.assertEqual((result.stdout, result.stderr.count("\n")), ("", 1), result.stderr)
        for word in words:
            self.assertIn(word, result.stderr)

    def library(self, *flags):
        return pathlib.Path(shutil.copy(build("calls_back.c", "-shared", "-fPIC", *flags), self.folder / "calls_back.so"))


@needs_ptrace
class Process(StackTest):
    def test_hundred_threads_with_lines_and_holder(self):
        refused = [build("deny.c"), "errno", "perf_event_open"]
        for ordinary, wrapper in ((False, []), (YAMA_ALLOWS, []), (YAMA_ALLOWS, refused)):
            with self.subTest(ordinary=ordinary, wrapper=wrapper):
                pid = self.hang("hundred_threads", 100, ordinary=ordinary)
                snapshot = self.stack("-p", pid, ordinary=ordinary, wrapper=wrapper)
                self.assertEqual([snapshot[key] for key in ("pid", "crash", "deadlocks", "notes")], [pid, None, [], []])
                self.assertEqual({(thread["state"], thread["stack"]) for thread in snapshot["threads"]}, {("blocked", "whole")})
                workers, waiters = threads_in(snapshot, "idle_worker"), threads_in(snapshot, "want_table")
                self.assertEqual((len(snapshot["threads"]), len(workers), len(waiters)), (100, 96, 3))
                self.assertEqual({thread["wait"]["object"] for thread in workers}, {"condition variable has_work"})
                self.assertEqual({(thread["wait"]["object"], thread["wait"]["other"]["tid"]) for thread in waiters}, {("mutex table_lock", pid)})
                frame = next(frame for frame in workers[0]["frames"] if frame["function"] == "wait_for_work")
                self.assertEqual((frame["inlined"], pathlib.Path(frame["file"]).name, frame["line"]), (True, "snapshots.c", line_of("the line of the wait")))

    def test_text_groups_threads_and_puts_the_holder_first(self):
        pid = self.hang("hundred_threads", 100)
        text = self.sonde("stack", "-p", pid).stdout
        headings = re.findall(r"^(\S.*): blocked in (.*)", text, re.M)
        self.assertEqual([who for who, _ in headings], [f"snapshots (tid {pid})", "3 threads (wants?[2J)", "96 threads (worker)"])
        self.assertEqual(headings[1][1], f"futex on mutex table_lock, held by snapshots (tid {pid})")
        self.assertIn("holds mutex table_lock, wanted by 3 threads", text)
        self.assertEqual(text.count("idle_worker"), 1)

    def test_deadlock_comes_first(self):
        pid = self.hang("two_mutexes", 3, source="deadlocks.c")
        snapshot = self.stack("-p", pid)
        lefty = self.assert_deadlock(snapshot)
        self.assertEqual(threads_in(snapshot, "main")[0]["wait"]["other"]["tid"], lefty["tid"])
        self.assertEqual(self.sonde("stack", "-p", pid).stdout.splitlines()[2], "Deadlock: 2 threads wait for each other")

    def hang_tree(self, scenario, *blocked):
        """Gives its pids, each before its children's, once so many threads of each sleep."""
        def tree(pid):
            return [pid, *(each for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split() for each in tree(int(child)))]

        pids = tree(self.ready(build("deadlocks.c"), scenario).pid)
        for pid, count in zip(pids, blocked, strict=True):
            self.settle(pid, count)
        return pids

    def test_deadlock_between_processes(self):
        for scenario, blocked, kinds, caller in (("child_with_full_pipe", [1, 1], ["child", "pipe"], "main"),
                                                 ("file_lock_of_grandparent", [1, 1, 1], ["child", "child", "file_lock"], "lock_file"),
                                                 ("shared_mutexes", [1, 2], ["mutex", "mutex"], "take_both_shared")):
            with self.subTest(scenario):
                pids = self.hang_tree(scenario, *blocked)
                files = [file for pid in pids for file in pathlib.Path(f"/proc/{pid}/task").glob("*/schedstat")]
                before = [file.read_text() for file in files]
                snapshot = self.stack("-p", pids[0])
                self.assertEqual([file.read_text() for file in files], before)
                self.assertEqual([thread["tid"] for thread in snapshot["threads"]], pids[:1])
                threads = {thread["tid"]: thread for thread in snapshot["threads"] + snapshot["outside_threads"]}
                (cycle,) = snapshot["deadlocks"]
                self.assertCountEqual([(threads[tid]["pid"], threads[tid]["wait"]["kind"]) for tid in cycle], zip(pids, kinds))
                self.assertEqual([threads[tid]["wait"]["other"]["tid"] for tid in cycle], cycle[1:] + cycle[:1])
                self.assert_calls(next(thread for thread in threads.values() if thread["pid"] == pids[-1]), caller)
        self.assertRegex(self.sonde("stack", "-p", pids[1]).stdout, rf"(?s)^Process {pids[1]}, 2 threads.*Deadlock: 2 threads.*held by deadlocks \(pid {pids[0]}\)")

    def test_pipe_with_a_second_reader_is_no_deadlock(self):
        parent, _, writer = self.hang_tree("full_pipe_with_second_reader", 1, 1, 1)
        text = self.sonde("stack", "-p", parent).stdout
        self.assertNotIn("Deadlock", text)
        self.assertIn(f"Waited for, in other processes\n\ndeadlocks (pid {writer}): blocked in write", text)

    def test_mutex_that_another_thread_unlocks_is_no_deadlock(self):
        pid = self.hang("gate_that_keeps_opening", 1, source="deadlocks.c")
        for _ in range(3):
            self.assertEqual(self.stack("-p", pid)["deadlocks"], [])

    def test_signals_do_not_hide_a_deadlock(self):
        pid = self.hang("deadlock_with_signals", 2, source="deadlocks.c")
        # One may catch the thread in its handler.
        self.assertTrue(any(self.stack("-p", pid)["deadlocks"] for _ in range(5)))

    def test_contention_is_no_deadlock(self):
        process = self.start(build("deadlocks.c"), "heavy_contention")
        while process.poll() is None:
            result = self.sonde("stack", "--json", "-p", process.pid, status=None)
            self.assertIn(result.returncode, (0, 2))
            self.assertEqual(json.loads(result.stdout)["deadlocks"] if result.stdout else [], [])

    @needs_perf
    def test_running_thread_has_a_stack(self):
        for ordinary in {False, YAMA_ALLOWS and self.has_perf(ordinary=True)}:
            pid = self.hang("spinning_holder", 1, ordinary=ordinary)
            holder, waiter = self.stack("-p", pid, ordinary=ordinary)["threads"]
            os.kill(pid, signal.SIGKILL)
            self.assertEqual((holder["state"], holder["wait"], waiter["wait"]["other"]["tid"]), ("running", None, pid))
            self.assert_calls(holder, "keep_spinning", "spinning_holder", "main")

    def test_running_thread_without_perf_says_why(self):
        pid = self.hang("spinning_holder", 1)
        holder, waiter = self.stack("-p", pid, wrapper=[build("deny.c"), "errno", "perf_event_open"])["threads"]
        self.assertEqual((holder["state"], holder["stack"], holder["frames"]), ("running", "none", []))
        self.assertIn("perf_event", holder["why_no_stack"])
        self.assert_calls(waiter, "want_table")

    @needs_perf
    def test_thread_that_stays_in_the_kernel(self):
        ordinary = YAMA_ALLOWS and self.has_perf(ordinary=True)
        (thread,) = self.stack("-p", self.ready(build("snapshots.c"), "in_kernel", ordinary=ordinary).pid, ordinary=ordinary)["threads"]
        self.assertTrue("in_kernel" in functions(thread) or re.search("stays in the kernel|no CPU", thread["why_no_stack"]), thread)

    def test_stopped_process_stays_stopped(self):
        pid = self.hang("spinning_holder", 1)
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED)
        holder, waiter = self.stack("-p", pid)["threads"]
        self.assertEqual((holder["state"], waiter["state"], waiter["wait"]["other"]["tid"]), ("stopped", "stopped", pid))
        self.assertIn("keep_spinning", functions(holder))
        self.assertIn(") T ", pathlib.Path(f"/proc/{pid}/stat").read_text())

    def test_blocked_threads_are_never_woken(self):
        pid = self.hang("hundred_threads", 100)
        files = list(pathlib.Path(f"/proc/{pid}/task").glob("*/schedstat"))
        before = [file.read_text() for file in files]
        self.stack("-p", pid)
        self.assertEqual([file.read_text() for file in files], before)

    def test_hundreds_of_snapshots_disturb_no_call(self):
        # Linked statically, it has no debug file to be read each time.
        program, count = build("never_retries.c", "-static", "-s"), 0
        while count < 200:
            process = self.start(program)
            while process.poll() is None:
                result = self.sonde("stack", "-p", process.pid, status=None)
                self.assertIn(result.returncode, (0, 2), result.stderr)
                count += not result.returncode
            self.assertEqual(self.finish(process).stdout, "ok\n")

    def test_first_thread_has_ended(self):
        pid = self.hang("without_first_thread", 1)
        wait_until(lambda: ") Z " in pathlib.Path(f"/proc/{pid}/stat").read_text())
        (worker,) = self.stack("-p", pid)["threads"]
        self.assert_calls(worker, "idle_worker")

    def test_process_that_another_sonde_records(self):
        recorder = self.ready(SONDE, "record", "--wall", "--", "sh", "-c", 'echo $$ >pid; exec "$0" two_mutexes', build("deadlocks.c"))
        pid = int((self.folder / "pid").read_text())
        self.addCleanup(recorder.wait)
        self.addCleanup(os.kill, pid, signal.SIGKILL)
        self.settle(pid, 3)
        lefty = self.assert_deadlock(self.stack("-p", pid))
        self.assertNotIn("sonde-agent", str(lefty))

    @needs_32_bit
    def test_32_bit(self):
        self.assert_deadlock(self.stack("-p", self.hang("two_mutexes", 3, *FLAGS_32_BIT, source="deadlocks.c")))

    @needs_root
    @needs("bwrap")
    def test_container_with_its_own_pids_and_files(self):
        box = "bwrap --unshare-pid --as-pid-1 --ro-bind / / --tmpfs /mnt --ro-bind".split() + [build("deadlocks.c"), "/mnt/inside"]
        if self.execute(*box, "true", status=None).returncode:
            self.skipTest("this machine allows no container")
        outer = self.ready(*box, "/mnt/inside", "two_mutexes").pid
        pid = int(pathlib.Path(f"/proc/{outer}/task/{outer}/children").read_text())
        self.settle(pid, 3)
        self.assert_deadlock(self.stack("-p", pid))

    @needs_perf
    def test_frames_from_a_perf_map(self):
        process = self.start(build("toy_jit.c"), "map", 20)
        self.addCleanup(pathlib.Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)
        wait_until(lambda: any(frame["managed"] for thread in self.stack("-p", process.pid)["threads"] for frame in thread["frames"]))

    @needs_perf
    def test_record_points_here_if_no_cpu_is_used(self):
        idle = self.hang("hold_table_and_read", 4)
        self.assertRegex(self.sonde("record", "-p", idle, "-d", "0.1").stderr, rf"used no CPU; 'sonde stack -p {idle}'.*--wall")
        self.assertNotIn("sonde stack", self.sonde("record", "--wall", "-p", idle, "-d", "0.1").stderr)
        self.assertNotIn("sonde stack", self.sonde("record", "-p", self.hang("spinning_holder", 1), "-d", "0.3").stderr)


@needs_ptrace_for_all
class Libunwind(StackTest):
    """An ordinary user cannot open a library that has been deleted, so only the process's memory has its CFI."""

    def through_deleted_library(self, *flags):
        library = self.library(*flags)
        pid = self.hang("through_library", 1, ordinary=True)
        library.unlink()
        snapshot = self.stack("-p", pid, ordinary=True)
        self.assertRegex(snapshot["notes"][0], r"calls_back\.so.* have no names")
        return snapshot["threads"][0]

    def test_it_completes_the_stack(self):
        thread = self.through_deleted_library()
        self.assert_calls(thread, "called_back", "through_library", "main")
        between = functions(thread)[functions(thread).index("called_back") + 1:functions(thread).index("through_library")]
        self.assertEqual([name.startswith("calls_back.so") for name in between], [True, True])

    def test_its_guesses_are_left_out(self):
        thread = self.through_deleted_library("-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
        self.assertEqual((thread["stack"], functions(thread)[-2]), ("incomplete", "called_back"))


class Refusals(StackTest):
    def test_arguments_and_files(self):
        for name, contents in (("empty", b""), ("text", b"hello"), ("core.zst", b"\x28\xb5\x2f\xfd0000"), ("header", b"\x7fELF\2\1\1")):
            (self.folder / name).write_bytes(contents)
        os.mkfifo(self.folder / "fifo")
        for arguments, *words in (([], "-p PID"), (["-p", 1, "core"], "both"), (["a", "b"], "one file too many"), (["-p", "x"], "'x'"),
                                  (["12345"], "sonde stack -p 12345"), (["-p", 2**22 + 1], "no process"), (["missing"], "No such file"),
                                  (["empty"], "empty", "ulimit -c"), (["text"], "not a core", "gcore"), (["core.zst"], "unzstd"),
                                  (["header"], "cut short"), (["fifo"], "not a regular file"), (["."], "not a regular file"),
                                  ([SONDE], "program or library")):
            with self.subTest(arguments):
                self.assert_refused(arguments, *words)

    def test_process_that_has_ended(self):
        process = self.start("true")
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self.assert_refused(["-p", process.pid], "has ended")

    @needs_root
    def test_another_users_process(self):
        self.assert_refused(["-p", self.hang("hold_table_and_read", 4)], "another user's", "sudo", ordinary=True)

    def test_undumpable_process(self):
        self.assert_refused(["-p", self.hang("undumpable", 4, ordinary=True)], "PR_SET_DUMPABLE", "sudo", ordinary=True)


@needs("gcore")
@needs_ptrace
class Gcore(StackTest):
    def test_deadlock_with_nothing_asked_of_the_living_process(self):
        pid = self.hang("two_mutexes", 3, source="deadlocks.c")
        core = self.gcore(pid)
        wrapper = ["strace", "-f", "-o", "calls", "-e", "trace=!write,read,pread64"] if shutil.which("strace") else []
        snapshot = self.stack(core.rename(self.folder / "core"), wrapper=wrapper)
        lefty = self.assert_deadlock(snapshot)
        self.assertEqual((snapshot["pid"], snapshot["crash"], snapshot["notes"]), (pid, None, []))
        self.assertEqual(threads_in(snapshot, "main")[0]["wait"]["other"]["tid"], lefty["tid"])
        for thread in snapshot["threads"] if wrapper else []:
            self.assertNotRegex((self.folder / "calls").read_text(), rf"/proc/{thread['tid']}\b|(kill|readv|robust_list|open)\({thread['tid']},")

    @needs_32_bit
    def test_32_bit(self):
        self.assert_deadlock(self.stack(self.gcore(self.hang("two_mutexes", 3, *FLAGS_32_BIT, source="deadlocks.c"))))

    def test_missing_or_other_file_gives_no_names(self):
        library = self.library()
        (self.folder / "elsewhere").mkdir()
        core = self.gcore(self.hang("through_library", 1)).rename(self.folder / "elsewhere/core")
        self.assert_calls(self.stack(core)["threads"][0], "called_back", "inner", "call_back", "main")
        kept = library.rename(self.folder / "kept")
        for problem in ("is missing", "another build"):
            snapshot = self.stack(core)
            (thread,), (note,) = snapshot["threads"], snapshot["notes"]
            self.assertRegex(note, rf"calls_back\.so have no names: .*{problem}.*beside the core")
            self.assertEqual((thread["stack"], functions(thread)[-2]), ("incomplete", "called_back"))
            self.assertRegex(functions(thread)[-1], r"^calls_back\.so\+0x")
            self.library("-Dinner=renamed")
        kept.rename(self.folder / "elsewhere/calls_back.so")
        self.assert_calls(self.stack(core)["threads"][0], "called_back", "inner", "call_back", "main")
        os.truncate(core, core.stat().st_size // 2)
        self.assert_refused([core], "cut short", "ulimit -c")


@needs_kernel_cores
class KernelCore(StackTest):
    def crash(self, scenario, number, *flags, coredump_filter="0x33"):
        process = self.start("sh", "-c", f'ulimit -c unlimited; ulimit -s 1024; echo {coredump_filter} >/proc/self/coredump_filter; exec "$0" "$1"',
                             build("snapshots.c", *flags), scenario)
        if number == signal.SIGQUIT:
            process.stdout.readline()
            self.settle(process.pid, 1)
            process.send_signal(number)
        self.finish(process, -number)
        (core,) = self.folder.glob("core*")
        return core.rename(self.folder / scenario)

    def test_thread_that_crashed_comes_first(self):
        core = self.crash("segfault", signal.SIGSEGV)
        snapshot = self.stack(core)
        crash, (first, second) = snapshot["crash"], snapshot["threads"]
        self.assertEqual([crash[key] for key in ("name", "address", "tid")], ["SIGSEGV", "0x8", first["tid"]])
        self.assertEqual([first["frames"][0][key] for key in ("function", "line")], ["write_to_nowhere", line_of("the line of the crash")])
        self.assert_calls(second, "main")
        self.assertEqual(self.sonde("stack", core).stdout.splitlines()[2], "Crash: SIGSEGV, nothing is mapped at 0x8")

    def test_awkward_crashes(self):
        for scenario, number, *calls in (("call_null", signal.SIGSEGV, "[unknown]", "call_null", "main"),
                                         ("abort_in_handler", signal.SIGABRT, "abort", "give_up", "write_to_nowhere", "main")):
            self.assert_calls(self.stack(self.crash(scenario, number))["threads"][0], *calls)
        for scenario in ("overflow", "overflow_in_thread"):
            core = self.crash(scenario, signal.SIGSEGV)
            thread = self.stack(core)["threads"][0]
            self.assertEqual(thread["stack"], "whole")
            self.assertGreater(functions(thread).count("recurse"), 190)
            self.assertRegex(self.sonde("stack", core).stdout, r"that frame \d+ more times")

    @needs_32_bit
    def test_32_bit(self):
        snapshot = self.stack(self.crash("abort_in_handler", signal.SIGABRT, *FLAGS_32_BIT))
        self.assertEqual(snapshot["crash"]["sender"], snapshot["pid"])
        self.assert_calls(snapshot["threads"][0], "give_up", "write_to_nowhere", "main")

    def test_libunwind_walks_a_missing_library_whose_code_is_in_the_core(self):
        library = self.library()
        core = self.crash("through_library", signal.SIGQUIT, coredump_filter="0x37")
        library.unlink()
        snapshot = self.stack(core)
        self.assertEqual((snapshot["crash"]["sender"], snapshot["threads"][0]["wait"]["call"] in ("pause", "ppoll")), (os.getpid(), True))
        self.assert_calls(snapshot["threads"][0], "called_back", "through_library", "main")
        self.assertNotIn("inner", functions(snapshot["threads"][0]))

    def test_cut_and_damaged_cores(self):
        whole = self.crash("abort_in_handler", signal.SIGABRT, "-static").read_bytes()
        (self.folder / "cut").write_bytes(whole[:len(whole) // 2])
        snapshot = self.stack("cut")
        self.assertIn("cut short", snapshot["notes"][0])
        self.assertEqual((snapshot["crash"]["name"], snapshot["threads"][0]["stack"]), ("SIGABRT", "incomplete"))
        notes_at, = struct.unpack_from("Q", whole, 64 + 8)

        def damage(seed):
            chance, data = random.Random(seed), bytearray(whole)
            for _ in range(12):
                data[chance.randrange(16, notes_at + 2000)] = chance.choice((0, 1, 0x7f, 0x80, 0xff))
            (self.folder / f"damaged{seed}").write_bytes(data[:chance.randrange(notes_at + 4000)] if seed % 4 == 0 else data)
            return self.sonde("stack", f"damaged{seed}", status=None)

        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            for result in pool.map(damage, range(40)):
                self.assertIn(result.returncode, (0, 2), result)


if __name__ == "__main__":
    main()
