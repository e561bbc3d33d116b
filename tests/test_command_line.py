"""Bad input gets one line with the remedy, and loses nothing."""

import fcntl
import gzip
import os
import pty
import re
import shutil
import termios

from support import PREFIX, SONDE, TESTS, Profile, Test, build, main, needs, wait_until


class Mistakes(Test):
    def refused(self, arguments, status, *words):
        result = self.sonde(*arguments, status=status)
        self.assertEqual(result.stdout, "")
        self.assertEqual(result.stderr.count("\n"), 1, result.stderr)
        for word in words:
            self.assertIn(word, result.stderr)

    def test_record_refuses_before_running_and_keeps_old_logs(self):
        (self.folder / "profile.sonde").write_text("newer")
        (self.folder / "profile.sonde.old").write_text("older")
        (self.folder / "plain").write_text("")
        (self.folder / "my-script").write_text("#!/no/such/shell\n")
        (self.folder / "my-script").chmod(0o755)
        before = sorted(self.folder.iterdir())
        run = ["--", "touch", "ran"]
        for arguments, status, *words in [
            (["--wal", *run], 125, "'--wal'", "did you mean '--wall'"),
            (["-wall", *run], 125, "did you mean '--wall'"),
            (["-output", "x", *run], 125, "did you mean '--output'"),
            (["--max-frame=3", *run], 125, "'--max-frames'"),
            (["--wall=1", *run], 125, "takes no value"),
            (["-x", *run], 125, "'-x'", "--help"),
            (["-F"], 125, "needs a value"),
            *[(["-F", value, *run], 125, "from 1 to 20000") for value in ("0", "1k", "-5", "", "1e3", "9" * 30)],
            (["-d", "nan", *run], 125, "seconds"),
            (["--engine", "steam", *run], 125, "auto, agent or ring"),
            (["-c", "100", *run], 125, "name one with -e"),
            (["-e", "page-faults", "--wall", *run], 125, "leave one out"),
            (["-p", "1", *run], 125, "both a command and -p"),
            (["-p", ""], 125, "-p was given no pid"),
            (["-p", "1,x"], 125, "'x'"),
            (["--cgroup", "no/such.service"], 125, "there is no cgroup 'no/such.service'"),
            ([], 125, "sonde record -- COMMAND"),
            (["-o", "no/such/folder.sonde", *run], 125, "No such file", "-o"),
            (["-o", ".", *run], 125, "directory"),
            (["-o", "-", *run], 125, "stdout"),
            (["--", "no-such-program"], 127, "no-such-program", "PATH"),
            (["--", "my-script"], 127, "'./my-script'"),
            (["--", "./my-script"], 127, "interpreter"),
            (["--", "./plain"], 126, "executable"),
        ]:
            with self.subTest(arguments):
                self.refused(["record", *arguments], status, *words)
                self.assertEqual(sorted(self.folder.iterdir()), before)
                self.assertEqual((self.folder / "profile.sonde").read_text(), "newer")
                self.assertEqual((self.folder / "profile.sonde.old").read_text(), "older")

    def test_readers_refuse(self):
        (self.folder / "text").write_text("not a log at all\n")
        (self.folder / "empty").write_text("")
        (self.folder / "future").write_bytes(b"SONDELOG\x63\0\0\0")
        self.refused(["report"], 2, "profile.sonde", "sonde record")
        self.sonde("record", "--", "true")
        for arguments, *words in [
            (["repot"], "did you mean 'sonde report'"),
            (["report", "text"], "not a .sonde or .mlpd log", "sonde record"),
            (["report", "empty"], "empty"),
            (["report", "."], "directory"),
            (["report", "future"], "version 99", "newer sonde"),
            (["report", "a", "b"], "'a'"),
            (["report", "profile.sonde", "--thraeds"], "'--threads'"),
            (["report", "--state", "asleep"], "blocked"),
            (["report", "--state", "blocked"], "--wall"),
            (["export"], "--format html", "folded"),
            (["export", "--format", "flame"], "--format html", "folded"),
            (["export", "--format", "folded", "-o", "profile.sonde"], "the input itself"),
            (["export", "--format", "folded", "-o", "no/such"], "No such file"),
        ]:
            with self.subTest(arguments):
                self.refused(arguments, 2, *words)


class Ordinary(Test):
    def test_default_log_is_the_newer(self):
        for name, sample in (("profile.sonde", "version-1.sonde"), ("output.mlpd", "version-17.mlpd")):
            shutil.copy(TESTS / "logs" / sample, self.folder / name)
        for newer, older in (("profile.sonde", "output.mlpd"), ("output.mlpd", "profile.sonde")):
            os.utime(self.folder / newer, (2000, 2000))
            os.utime(self.folder / older, (1000, 1000))
            self.assertEqual(self.sonde("report").stdout, self.sonde("report", newer).stdout)
            self.assertNotEqual(self.sonde("report").stdout, self.sonde("report", older).stdout)

    def test_older_log_is_kept(self):
        self.sonde("record", "--", "true")
        first = (self.folder / "profile.sonde").read_bytes()
        self.sonde("record", "false", status=1)
        self.assertEqual((self.folder / "profile.sonde.old").read_bytes(), first)
        self.assertIn("CPU profile of false", self.sonde("report").stdout)

    def test_no_recording_destroys_another(self):
        for word in ("one", "two", "three", "four"):
            self.sonde("record", "--", "true", word)
        for suffix, word in ((".old.1", "one"), (".old.2", "two"), (".old", "three"), ("", "four")):
            self.assertIn(f"true {word}", self.sonde("report", f"profile.sonde{suffix}").stdout)

    def test_recordings_that_overlap_each_name_their_own_log(self):
        first = self.start(SONDE, "record", "--", "sh", "-c", "echo first; read line", stdin=-1)
        self.assertEqual(first.stdout.readline(), "first\n")
        wait_until((self.folder / "profile.sonde").exists)
        results = {"true second": self.sonde("record", "--", "true", "second"), "echo first": self.finish(first, status=None)}
        for command, result in results.items():
            advice = re.search(r"'sonde (report.*)'", result.stderr)[1]
            self.assertIn(command, self.sonde(*advice.split()).stdout)

    def test_own_link_is_followed_and_its_target_kept(self):
        (self.folder / "target").write_text("older")
        (self.folder / "link").symlink_to("target")
        self.sonde("record", "-o", "link", "--", "true")
        self.assertEqual(((self.folder / "target.old").read_text(), (self.folder / "link").is_symlink()), ("older", True))

    def test_second_pid_is_not_dropped(self):
        self.assertIn("-p takes one process", self.sonde("stat", "-p", 0x7ffffffe, "-p", 0x7fffffff, status=2).stderr)
        self.assertIn(f"no process {0x7ffffffe}", self.sonde("record", "-p", 0x7ffffffe, "-p", os.getpid(), status=125).stderr)

    def test_help(self):
        for command in ("record", "report", "export"):
            self.assertIn(f"Usage: sonde {command}", self.sonde(command, "--help").stdout)
            self.assertIn(command, self.sonde("--help").stdout)

    def test_both_dialects_tell_the_same(self):
        for suffix in (".sonde", ".mlpd"):
            profile = self.record(build("busy.c"), 0.3, 2, suffix=suffix)
            self.assertGreater(profile.share("_start", "main", "descend", "descend", "descend", "keep_busy"), 0.95)
            self.assertIn("keep_busy  (busy)", profile.report)
            self.assertIn("% whole", profile.report)
            self.assertEqual(profile.log.read_bytes().startswith(b"SONDELOG"), suffix == ".sonde")

    def test_log_from_stdin_and_export_to_file(self):
        profile = self.record(build("busy.c"), 0.1)
        with open(profile.log) as log:
            self.sonde("export", "-", "-o", "out.folded", stdin=log)
        self.assertIn("main;descend;keep_busy;burn;spin ", (self.folder / "out.folded").read_text())

    def test_runs_from_a_folder_with_spaces(self):
        moved = self.folder / "my tools"
        shutil.copytree(PREFIX, moved)
        self.execute(moved / SONDE.relative_to(PREFIX), "record", "--", "sh", "-c", f"{build('busy.c')} 0.2; true")
        self.assertGreater(Profile(self, "profile.sonde").share("keep_busy"), 0.9)


class Completion(Test):
    CASES = {"di": "diff", "record --rot": "--rotate", "export --format fo": "folded", "top --engine r": "ring", "stat -e page-f": "page-faults",
             "record -- sha256s": "sha256sum", "stack --js": "--json", "report --wai": "--waits", "export --bla": "--blame",
             "ann": "annotate", "record --heap-i": "--heap-interval", "report --event pe": "peak", "report --sections hea": "heapshot",
             "diff --fold": "--fold-recursion", "diff a --v": "--vs", "top --nat": "--native", "top --wal": "--wall"}

    def complete(self, shell, setup):
        """Types each case and a tab at a real prompt."""
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        self.start(*shell, stdin=slave, stdout=slave, stderr=slave, env={"PATH": f"{SONDE.parent}:{os.environ['PATH']}", "TERM": "dumb"},
                   preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(slave)
        typed = self.folder / "typed"
        os.write(master, f"{setup}; : >ready\n".encode())
        wait_until((self.folder / "ready").exists)
        cases = {case: word for case, word in self.CASES.items() if word != "page-faults" or word in self.sonde("events").stdout}
        for count, case in enumerate(cases):
            # Ctrl-A goes back to put an echo in front.
            os.write(master, f"sonde {case}\t >>typed\x01echo \n".encode())
            wait_until(lambda: typed.exists() and typed.read_text().count("\n") > count)
        self.assertEqual([line.split()[-1] for line in typed.read_text().splitlines()], list(cases.values()))

    def test_bash(self):
        self.complete(["bash", "--norc"], f". {PREFIX}/share/bash-completion/completions/sonde")

    @needs("zsh")
    def test_zsh(self):
        self.complete(["zsh", "-f"], f"bindkey -e; fpath=({PREFIX}/share/zsh/vendor-completions $fpath); autoload compinit; compinit -u")

    @needs("help2man")
    def test_each_command_has_a_man_page_with_its_options(self):
        for command in re.findall(r"^  ([a-z]+) ", self.sonde("--help").stdout.split("Commands:")[1], re.M):
            page = gzip.decompress((PREFIX / f"share/man/man1/sonde-{command}.1.gz").read_bytes()).decode().replace("\\-", "-")
            for option in re.findall(r"--[a-z-]+", self.sonde(command, "--help").stdout):
                self.assertIn(option, page)


if __name__ == "__main__":
    main()
