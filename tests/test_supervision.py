"""Signals, the terminal, and a collector in trouble."""

import fcntl
import json
import os
import pathlib
import pty
import resource
import select
import signal
import subprocess
import termios
import time

from support import SONDE, Profile, Test, build, main, needs_perf, wait_until


def state_of(pid):
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0]


def child_of(pid):
    def find():
        for status in pathlib.Path("/proc").glob("[0-9]*/status"):
            try:
                if f"\nPPid:\t{pid}\n" in status.read_text():
                    return int(status.parent.name)
            except OSError:
                pass
        return None

    return wait_until(find)


class Signals(Test):
    def start_counter(self):
        process = self.start(SONDE, "record", "--", build("signal_counter.c"), stdin=subprocess.PIPE)
        _, program, collector = process.stdout.readline().split()
        return process, int(program), int(collector)

    def test_each_arrives_once(self):
        process, _, _ = self.start_counter()
        for send in (os.kill, os.killpg):
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGWINCH):
                send(process.pid, number)
                self.assertEqual(int(process.stdout.readline()), number)
        self.assertFalse(select.select([process.stdout], [], [], 0.2)[0])
        process.stdin.write("\n")
        self.assertEqual(self.finish(process).stdout, "")

    def test_exit_status(self):
        self.sonde("record", "--", "sh", "-c", "exit 42", status=42)
        process = self.start(SONDE, "record", "--", build("busy.c"), 100)
        process.stdout.readline()
        process.terminate()
        self.finish(process, 128 + signal.SIGTERM)
        self.assertNotIn("Warning", Profile(self, "profile.sonde").report)

    def signalled_while_starting(self, *arguments):
        """Each signal and its result, but for those that came early enough to kill sonde itself."""
        for step in range(60):
            number = (signal.SIGINT, signal.SIGTERM)[step % 2]
            process = self.start(SONDE, *arguments, "--", "sleep", 100)
            time.sleep(step * 0.0002)
            os.killpg(process.pid, number)
            result = self.finish(process, None, timeout=20)
            if result.returncode != -number:
                yield number, result

    def test_none_is_lost_while_record_starts(self):
        for number, result in self.signalled_while_starting("record"):
            self.assertEqual(result.returncode, 128 + number)

    @needs_perf
    def test_none_is_lost_while_stat_starts(self):
        for number, result in self.signalled_while_starting("stat", "--json"):
            self.assertEqual(json.loads(result.stdout)["exit_status"], 128 + number)

    @needs_perf
    def test_one_that_the_command_outlives_stops_the_runs_of_stat(self):
        result = self.sonde("stat", "--json", "-r", 5, "--", "sh", "-c", "trap '' INT; kill -INT 0", status=2)
        self.assertEqual(json.loads(result.stdout)["runs"], 1)
        self.assertIn("after 1 of 5", result.stderr)

    def test_stopping_the_program_stops_sonde_until_it_goes_on(self):
        process, program, _ = self.start_counter()
        os.kill(program, signal.SIGSTOP)
        wait_until(lambda: state_of(process.pid) == "T")
        os.kill(program, signal.SIGCONT)
        process.stdin.write("\n")
        self.finish(process)


class Terminal(Test):
    def test_ctrl_c_and_job_control_in_a_shell(self):
        near, far = pty.openpty()
        self.addCleanup(os.close, near)
        shell = self.start("bash", "--norc", "-i", stdin=far, stdout=far, stderr=far, env={"PS1": "prompt> ", "TERM": "dumb"},
                           preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(far)

        def type_and_expect(keys, text):
            seen = b""
            os.write(near, keys.encode())
            while text.encode() not in seen:
                self.assertTrue(select.select([near], [], [], 20)[0], f"no {text!r} in {seen!r}")
                seen += os.read(near, 4096)
            return seen.decode()

        type_and_expect(f"{SONDE} record -- {build('signal_counter.c')}\n", "ready")
        type_and_expect("\x03", "02\r\n")
        self.assertNotIn("02\r\n", type_and_expect("\x1a", "Stopped"))
        # Reading from the background stops it again.
        type_and_expect("bg; wait; jobs; echo b$((1+1))\n", "b2")
        type_and_expect("fg\n", "signal_counter\r\n")
        wait_until(lambda: state_of(child_of(child_of(child_of(shell.pid)))) == "S")
        type_and_expect("\n", "sonde: wrote")
        type_and_expect("echo status $?\n", "status 0")
        type_and_expect(f"{SONDE} record -- {build('busy.c')} 100\n", "started")
        type_and_expect("\x03", "sonde: wrote")
        type_and_expect("echo status $?\n", "status 130")
        # A Ctrl-C this early can end the program before sonde has looked at its own signals.
        for _ in range(30):
            type_and_expect(f"bash -c '{SONDE} record -- {build('busy.c')} 100; exit 5'\n", "started")
            type_and_expect("\x03", "sonde: wrote")
            type_and_expect("echo status $?\n", "status 130")


class Trouble(Test):
    def start_busy(self, seconds, *options, depth=0):
        process = self.start(SONDE, "record", *options, "--", "sh", "-c", f"echo $PPID; {build('busy.c')} {seconds} {depth}; exit 9")
        collector = int(process.stdout.readline())
        self.assertEqual(process.stdout.readline(), "started\n")
        return process, collector

    def test_collector_dies(self):
        process, collector = self.start_busy(2)
        wait_until(lambda: Profile(self, "profile.sonde").total)
        os.kill(collector, signal.SIGKILL)
        result = self.finish(process, 9)
        self.assertEqual(result.stdout, "ok\n")
        self.assertIn("the collector died (Killed)", result.stderr)
        self.assertRegex(Profile(self, "profile.sonde").report, "Warning .* cut short")

    def test_collector_stalls(self):
        process, collector = self.start_busy(1, "-F", 10000, "--max-samples", 0, depth=1500)
        os.kill(collector, signal.SIGSTOP)
        self.assertEqual(process.stdout.readline(), "ok\n")
        result = self.finish(process, 9)
        self.assertIn("the collector has stalled", result.stderr)
        self.assertIn("samples were dropped", result.stderr)
        profile = Profile(self, "profile.sonde")
        self.assertGreater(profile.number("; # dropped because the collector fell behind"), 0)
        self.assertEqual(profile.whole_share(), 1)

    def test_disk_is_full(self):
        process, _ = self.start_busy(0.8, "-o", "/dev/full")
        result = self.finish(process, 9)
        self.assertEqual(result.stdout, "ok\n")
        self.assertIn("is incomplete: No space left", result.stderr)

    def test_disk_fills_up(self):
        process, collector = self.start_busy(2)
        wait_until(lambda: Profile(self, "profile.sonde").total)
        room = (self.folder / "profile.sonde").stat().st_size + 50
        resource.prlimit(collector, resource.RLIMIT_FSIZE, (room, room))
        self.assertIn("is incomplete: File too large", self.finish(process, 9).stderr)
        self.assertGreater(Profile(self, "profile.sonde").share("keep_busy"), 0.9)


if __name__ == "__main__":
    main()
