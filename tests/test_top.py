"""sonde top and the status line of sonde record, under tmux."""

import os
import pathlib
import re
import signal

from support import SONDE, Test, build, main, needs, needs_mono, needs_perf, wait_until


@needs("tmux")
class Top(Test):
    def setUp(self):
        super().setUp()
        self.tmux("new-session", "-d", "-x", 100, "-y", 24, "PS1='$ ' exec bash --norc")
        self.addCleanup(self.tmux, "kill-server")

    def tmux(self, *arguments):
        return self.execute("tmux", "-u", "-f", "/dev/null", "-S", self.folder / "tmux", *arguments).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def see(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.tmux("capture-pane", "-p"), re.M))
        except AssertionError:
            self.fail(f"{pattern!r} never showed:\n{self.tmux('capture-pane', '-p')}")

    def start_top(self, arguments):
        self.press(f"stty -g >before; sh -c 'echo $$ >pid; exec {SONDE} top {arguments}'; echo status $?", "Enter")

    def assert_restored(self):
        wait_until(lambda: self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n")
        self.press("stty -g | cmp - before && echo same$?", "Enter")
        self.see("same0")

    def test_keys(self):
        self.start_top(f"--wall -- {build('busy.c')} 60")
        self.see(r"\*Self +Total +On CPU +Function\n +(9\d|100)\.\d% .* spin$")
        self.press("Enter")
        self.see(r"Callers of spin\n.*spin\n.*burn\n.*keep_busy")
        self.press("Escape")
        self.see(r"\*Self")
        self.press("s")
        self.see(r"Self +\*Total .*\n.*\n.*\n.*\n.*")
        self.press("p")
        self.see(r"\[paused\]")
        self.press("t")
        self.see(r"Thread\n.* busy \(\d+\)")
        self.press("Enter")
        self.see(r"of a CPU, in busy \(\d+\)")
        self.press("q")
        self.see("^started\nstatus 0")
        self.assert_restored()

    @needs_mono
    def test_managed_program_opens_on_its_own_frames(self):
        program = build("Overloads.cs", "-debug")
        self.start_top(f"-- mono {program} 60")
        self.see(r"--native shows them\n.*\n.* (Overloads:|System\.|\(wrapper)")
        self.press("n", "s")
        self.see(r" mono_main$")
        self.press("q")
        self.see("status 0")
        self.start_top(f"-F 500 --native mono {program} 60")
        self.see(r"\*Self")
        self.press("s")
        self.see(r" mono_main$")

    @needs_perf
    def test_attached_process_shows_its_waits_and_runs_on(self):
        target = self.start(build("attached.c"), "deep", 1, 100, stdin=-1)
        self.start_top(f"--wall -p {target.pid}")
        self.see(r"early_thread")
        self.press("t")
        self.see(r"0\.0% +0\.0% +(9\d|100)\.\d%  attached")
        self.press("q")
        self.see("status 0")
        self.assert_restored()
        self.assertIn("interruptions 0", self.finish(target).stdout)

    def test_terminal_is_restored_however_it_ends(self):
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGSEGV, signal.SIGKILL):
            self.press("clear", "Enter")
            self.start_top(f'-- sh -c "{build("busy.c")} 60 & echo \\$! >program; wait"')
            self.see("spin")
            os.kill(int((self.folder / "pid").read_text()), ending)
            # SIGKILL wakes the shell and the guard at once, so the shell may print to the screen that is then left.
            if ending != signal.SIGKILL:
                self.see(f"status {128 + ending if ending == signal.SIGSEGV else 0}")
            self.assert_restored()
            program = int((self.folder / "program").read_text())
            # Only an orderly end takes the command's children along.
            if ending in (signal.SIGSEGV, signal.SIGKILL):
                os.kill(program, signal.SIGKILL)
            wait_until(lambda: not pathlib.Path(f"/proc/{program}/cwd").exists())

    def test_errors_come_before_the_screen(self):
        self.start_top("-- no-such-program")
        self.see(r"no such program.*\nstatus 2")
        self.assertIn("needs a terminal", self.sonde("top", "--", "true", status=2).stderr)

    def test_status_line_leaves_the_programs_output_whole(self):
        self.press(f"clear; {SONDE} record -- sh -c 'for i in $(seq 40); do printf line; sleep 0.04; echo $i; done; read x'; echo status $?", "Enter")
        self.see(r"^line40\n\n?sonde: recording for \d+ s, \d+ samples, none dropped")
        self.press("Enter")
        self.see("status 0")
        history = self.tmux("capture-pane", "-p", "-S", "-100")
        self.assertIn("".join(f"line{i}\n" for i in range(1, 41)), history)
        self.assertNotIn("recording for", history)
        self.assertEqual(self.tmux("display", "-p", "#{scroll_region_lower}"), "23\n")


if __name__ == "__main__":
    main()
