"""The profiled program and other users are not trusted. scripts/fuzz runs this with a collector under ASan too."""

import os
import unittest

from support import NOBODY, PREFIX, TESTS, Test, build, main, needs, needs_perf, needs_root
from test_scripts import installed

IN_TREE = f"-I{TESTS.parent}"
RING = ["--engine", "ring"]
ROUNDS = int(os.environ.get("SONDE_DAMAGE_ROUNDS", "0"))


class Program(Test):
    def survive(self, *arguments, options=()):
        profile = self.record(build("hostile.c", IN_TREE), *arguments, options=options)
        self.assertEqual(profile.stdout, "ok\n")
        self.assertNotRegex(profile.stderr, "died|stalled|Sanitizer|runtime error")
        self.assertNotIn("Warning", profile.report)
        self.assertGreater(profile.count("main", "honest_work"), 0, profile.report)
        return profile

    def test_samples_from_the_future(self):
        self.assert_near(self.survive("future").count("honest_work"), 300, 45)

    def test_noise_in_the_channel(self):
        for seed, options in enumerate(([], ["--wall"], ["-o", "noise.mlpd"])):
            with self.subTest(options):
                result = self.sonde("record", *options, "--", build("hostile.c", IN_TREE), "noise", seed)
                self.assertNotRegex(result.stderr, "died|stalled|Sanitizer|runtime error")
                self.assertIn("honest_work", self.sonde("report", "--all").stdout)

    def test_fifo_in_place_of_a_library(self):
        self.survive("fifo")

    def test_fifo_or_device_in_place_of_a_debug_file(self):
        self.execute("gcc", "-O2", "-g", "-gsplit-dwarf", "-D_GNU_SOURCE", TESTS / "programs/busy.c", "-o", "split")
        self.execute("objcopy", "--only-keep-debug", build("busy.c"), "linked.debug")
        self.execute("objcopy", "--strip-debug", "-R", ".note.gnu.build-id", "--add-gnu-debuglink=linked.debug", build("busy.c"), "linked")
        debug, [split] = self.folder / "linked.debug", self.folder.glob("*.dwo")
        for program, path, make in (("split", split, os.mkfifo), ("linked", debug, os.mkfifo), ("linked", debug, lambda path: path.symlink_to("/dev/zero"))):
            path.unlink()
            make(path)
            self.assertGreater(self.record(f"./{program}", 0.2, timeout=20).share("main", "keep_busy"), 0.9)

    def test_silent_clients(self):
        self.assertRegex(self.survive("silence").report, "latecomer.* it was heard")

    @needs_perf
    def test_word_of_an_exec_attaches_to_no_stranger(self):
        static = build("busy.c", "-static")
        stranger = self.start(static, 20)
        self.assertEqual(self.survive("exec", stranger.pid, static).count("keep_busy"), 0)

    def test_push_credentials_stay_with_sonde(self):
        secrets = {"SONDE_PUSH_TOKEN": "hush1", "SONDE_PUSH_USER": "hush2", "SONDE_PUSH_PASSWORD": "hush3", "KEPT": "shown"}
        script = "env; cat /proc/$PPID/environ /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ"
        output = self.sonde("record", "--", "sh", "-c", script, env=secrets).stdout
        self.assertEqual((output.count("hush"), output.count("KEPT=shown")), (0, 3))


@unittest.skipUnless(ROUNDS, "scripts/fuzz runs it, under ASan")
class Interpreters(Test):
    """sonde reads real interpreters, through a mock that damages what it reads. More than one round takes each version."""

    def survive(self, interpreter, frame, *scenes):
        mock = build("mock_damage.c", IN_TREE, "-shared", "-fPIC")
        paths = installed(interpreter)[-1:] if ROUNDS == 1 else installed(interpreter)
        runs = [(path, *scene) for path in paths for scene in scenes if scene[0] != RING or self.has_perf()]
        named = 0
        for seed, (path, options, program, scenario) in enumerate(runs * ROUNDS):
            with self.subTest(path=path, scenario=scenario, seed=seed):
                profile = self.record(path, TESTS / "programs" / program, scenario, 0.2, options=["-F", 4000, *options],
                                      env={"LD_PRELOAD": str(mock), "DAMAGE_SEED": str(seed)})
                self.assertRegex(profile.stdout, r"\Aready\n(lengthy \S+\n)?\Z")
                self.assertNotRegex(profile.stderr, "died|stalled|Sanitizer|runtime error")
                named += profile.count(frame)
        # On a busy machine, a single run of the ring engine may read no frames.
        self.assertGreater(named, 0)
        self.assertTrue((self.folder / "damaged").exists())

    @needs("python3")
    def test_python(self):
        self.survive("python3", "py::<module>", (RING, "chains.py", "changing"), (["--wall"], "python_tasks.py", "tree"),
                     (["--wall", "--counters"], "python_threads.py", "names"))

    @needs("php")
    def test_php(self):
        self.survive("php", "php::main", (RING, "chains.php", "changing"), ([], "chains.php", "closures"))

    @needs("ruby")
    def test_ruby(self):
        self.survive("ruby", "rb::main", (RING, "chains.rb", "changing"), (["--wall"], "chains.rb", "threads"))


@needs_root
class OtherUsers(Test):
    @needs("unshare")
    def test_agent_talks_to_no_impostor(self):
        fields = self.sonde("record", "--", "sh", "-c", "echo $SONDE_AGENT").stdout.strip().split(",")
        if self.execute("unshare", "--pid", "--fork", "true", status=None).returncode:
            self.skipTest("pid namespaces are not allowed here")
        for ordinary, verdict in ((False, "told"), (True, "shunned")):
            impostor = self.start(build("impostor.c", IN_TREE), fields[-3], ordinary=ordinary)
            self.assertEqual(impostor.stdout.readline(), "ready\n")
            self.execute("unshare", "--pid", "--fork", "env", f"LD_PRELOAD={PREFIX}/lib/libsonde-agent.so", f"SONDE_AGENT={','.join(fields)}", "true")
            self.assertEqual(self.finish(impostor).stdout, verdict + "\n")

    def test_no_output_follows_another_users_link(self):
        self.sonde("record", "-o", "log", "--", "true")
        victim, planted, own = self.folder / "victim", self.folder / "planted.svg", self.folder / "own.svg"
        victim.write_text("precious")
        planted.symlink_to(victim)
        os.lchown(planted, NOBODY, NOBODY)
        own.symlink_to(planted.name)
        for name in (planted, own):
            for arguments in (["record", "-o", name, "--", "true"], ["export", "log", "-o", name], ["stat", "-o", name, "--", "true"]):
                result = self.sonde(*arguments, status=None)
                self.assertIn("another user", result.stderr)
                self.assertNotEqual(result.returncode, 0)
        self.assertEqual(victim.read_text(), "precious")
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"log", "victim", planted.name, own.name})


class ForeignLogs(Test):
    def shows_source(self, name, between=lambda source: None):
        source = self.folder / name
        source.write_text("int main(void) { for (volatile int secret = 0; secret < 1e8; secret++); }\n")
        self.execute("gcc", "-g", "-xc", source, "-o", "program")
        log = self.record("./program").log
        between(source)
        report = self.sonde("report", "--lines", log).stdout
        self.assertIn(f"{name}:1", report)
        return "secret" in report

    def test_lines_show_only_the_source_that_was_recorded(self):
        self.assertTrue(self.shows_source("program.c"))
        self.assertFalse(self.shows_source("id_rsa"))
        # As on the machine of someone who is sent the log.
        self.assertFalse(self.shows_source("other.c", lambda source: source.write_text("another secret\n")))


if __name__ == "__main__":
    main()
