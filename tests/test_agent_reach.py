"""The agent samples libraries that are loaded with RTLD_DEEPBIND, and programs that are built for musl."""

import os
import re
import shutil
import unittest

from support import PREFIX, SONDE, TESTS, Profile, Test, build, main, needs, only_in_matrix, printed_numbers, variants

SHARED = "-shared", "-fPIC"
MUSL_AGENT = PREFIX / "lib/sonde-for-musl.so"
KERNEL_HEADERS = f"-idirafter/usr/include/{os.uname().machine}-linux-gnu", "-idirafter/usr/include"
NO_RING = {"options": ["--engine", "agent"]}
WAYS_TO_THE_AGENT = {"by --engine": NO_RING, "with perf_event refused": {"without_perf": True}}


def for_musl(name, *flags):
    return build(name, *KERNEL_HEADERS, *flags, compiler="musl-gcc")


class AgentTest(Test):
    def assert_sampled(self, profile, function, milliseconds):
        """On a busy machine, CPU timers miss much of a loop that times itself."""
        least = 0.15 if "timer tick" in profile.report else 0.6
        self.assertGreater(profile.count(function), least * milliseconds, profile.report)
        self.assertLess(profile.count(function), 1.5 * milliseconds + 30, profile.report)


class DeepBinding(AgentTest):
    def library(self, *flags):
        return build("deep_binding.c", *SHARED, "-DLIBRARY", *flags)

    def test_threads_are_sampled(self):
        library = build("hidden_threads.c", *SHARED, "-DLIBRARY")
        for without_perf in (False, True):
            with self.subTest(without_perf=without_perf):
                profile = self.record(build("hidden_threads.c"), "deepbind", library, without_perf=without_perf)
                self.assert_sampled(profile, "in_hiding", 200)
                self.assert_sampled(profile, "in_the_open", 200)

    def test_samples_go_on_after_pthread_cancel(self):
        only_needs_it = build("deep_binding.c", *SHARED, "-DOWN_USLEEP", "-Wl,--no-as-needed", self.library())
        usual = [("lazy", self.library()), ("now", self.library("-Wl,-z,relro,-z,now")), ("lazy", only_needs_it)]
        further = [("now", self.library()), ("lazy", self.library("-fno-plt")), ("lazy", self.library("-Wl,-z,norelro,--hash-style=sysv"))]
        for index, (binding, library) in enumerate(variants(usual, further)):
            with self.subTest(index):
                profile = self.record(build("deep_binding.c"), binding, library, "cancel_thread")
                self.assert_sampled(profile, "in_hiding", 100)
                self.assert_sampled(profile, "afterwards", 200)

    def test_own_functions_and_protections_stay(self):
        own = self.library("-DOWN_USLEEP", "-Wl,-z,relro,--hash-style=sysv")
        in_dependency = self.library("-Wl,--no-as-needed", build("deep_binding.c", *SHARED, "-DOWN_USLEEP"))
        usual = [(["lazy", own], [], 7), (["now", own], [], 7), (["lazy", in_dependency], [], 7)]
        for index, (load, plain, result) in enumerate(variants(usual, [(["now", in_dependency], [], 7), (["lazy", own], ["plain"], 0)])):
            with self.subTest(index):
                command = build("deep_binding.c"), *load, "look_around", *plain
                alone = self.execute(*command).stdout
                self.assertIn(f"usleep gave {result}\n", alone)
                self.assertEqual(self.record(*command).stdout, alone)


@needs("musl-gcc")
@unittest.skipUnless(MUSL_AGENT.exists(), "the agent for musl was not built")
class Musl(AgentTest):
    def record(self, *command, **options):
        profile = super().record(*command, ordinary=True, **options)
        self.assertEqual([line for line in profile.stderr.splitlines() if not line.startswith(("sonde: ", "note: "))], [])
        return profile

    def check_busy(self, *command, **options):
        profile = self.record(*command, **options)
        self.assertEqual(profile.stdout, "started\nok\n")
        self.assert_sampled(profile, "keep_busy", 150)
        return profile

    def agent_of(self, *launcher):
        """The agents that the program, which is given last, has mapped."""
        return set(re.findall(r"[\w-]*sonde[\w-]*\.so", self.record(*launcher, without_perf=True).stdout))

    def test_program_is_sampled(self):
        for label, setting in WAYS_TO_THE_AGENT.items():
            with self.subTest(label):
                report = self.check_busy(for_musl("busy.c"), 0.15, **setting).report
                self.assertRegex(report, "Engine +agent")
                self.assertNotIn("not sampled", report)

    def test_ring_engine_keeps_it(self):
        self.need_perf_as(ordinary=True)
        self.assertIn("the ring engine sampled busy, since it is built for musl", self.check_busy("env", for_musl("busy.c"), 0.15).report)

    def test_each_exec_gets_the_agent_for_its_libc(self):
        musl, glibc = for_musl("starter.c"), build("starter.c")
        for manner in variants(["spawn", "vfork"], ["fork"]):
            with self.subTest(manner):
                self.assertEqual(self.agent_of(glibc, manner, 1, for_musl("show_maps.c")), {MUSL_AGENT.name})
                self.assertEqual(self.agent_of(musl, manner, 1, build("show_maps.c")), {"libsonde-agent.so"})
        chain = [glibc, "fork", 1, musl, "system", 1, f"{musl} fork 1 {for_musl('busy.c')} 0.15"]
        self.assertNotIn("not sampled", self.check_busy(*chain, **NO_RING).report)

    @needs("bwrap")
    def test_shell_that_libc_starts(self):
        sandbox = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", for_musl("show_maps.c"), os.path.realpath("/bin/sh")]
        if self.execute(*sandbox, "true", status=None).returncode:
            self.skipTest("namespaces cannot be made here")
        shell = self.execute(*sandbox, SONDE, "record", "--engine", "agent", "--", build("starter.c"), "system", 1, "true")
        self.assertIn(MUSL_AGENT.name, shell.stdout)

    def test_cleared_environment_stays_clear(self):
        self.check_busy("env", "-i", for_musl("busy.c"), 0.15, **NO_RING)
        self.assertEqual(self.record("env", "-i", "A=1", for_musl("starter.c"), "fork", 1, "/usr/bin/env", without_perf=True).stdout, "A=1\n")

    def test_static_program_passes_on_the_other_agent(self):
        static = [build("starter.c", "-static"), "fork", 1]
        self.check_busy(*static, for_musl("busy.c"), 0.15, **NO_RING)
        profile = self.record(for_musl("starter.c"), "fork", 1, *static, build("busy.c"), 0.01, without_perf=True)
        self.assertEqual(profile.stdout, "started\nok\n")
        self.assertRegex(profile.report, r"busy \(pid \d+\) was not sampled: a program without an agent passed it")

    def test_program_runs_where_that_agent_is_missing(self):
        shutil.copytree(PREFIX, self.folder / "prefix", ignore=shutil.ignore_patterns(MUSL_AGENT.name, "share", "*profiler*", "*collector*", "*mprof*"))
        for launcher in ([], ["env"]):
            result = self.execute(self.folder / "prefix/bin/sonde", "record", "--engine", "agent", "--", *launcher, for_musl("busy.c"), 0.01)
            self.assertEqual(result.stdout, "started\nok\n")
            self.assertIn("was not sampled: it is built for musl", Profile(self, "profile.sonde").report)

    def check_scenarios(self, program, settings):
        for name in self.execute(program).stdout.split():
            alone = self.execute(program, name, status=None)
            for label, setting in settings.items():
                # Without a ring engine its last program gets an agent, whose SIGTRAP is never really blocked.
                if (name, label) == ("passes_state_on", "by SIGTRAP"):
                    continue
                with self.subTest(name, profiler=label):
                    self.assertEqual(alone.returncode, 0, alone.stdout)
                    profile = self.record(program, name, **setting)
                    self.assertEqual(profile.stdout, alone.stdout)
                    self.assert_sampled(profile, "checkpoint", printed_numbers(alone.stdout)["checkpoint"] * 1000)

    def test_its_own_ways(self):
        ways = list(WAYS_TO_THE_AGENT.items())
        self.check_scenarios(for_musl("musl_ways.c"), dict(variants(ways[:1], ways[1:])))

    @only_in_matrix
    def test_scenarios(self):
        for name in ("own_signals.c", "own_process.c", "behind_libc.c"):
            by_sigtrap = {"by SIGTRAP": {**NO_RING, "env": {"SONDE_CLOCK": "perf"}}}
            self.check_scenarios(for_musl(name), {**WAYS_TO_THE_AGENT, **(by_sigtrap if name == "own_signals.c" else {})})

    def test_cases(self):
        # musl has no makecontext for small_stacks, and musl-gcc no C++ for loader_lock.
        for name in variants(["plugin_swap"], ["abrupt_exit", "blocking_calls", "deep_stack", "exec_chain", "masked_worker", "short_threads"]):
            source = TESTS / f"cases/{name}.c"
            text = source.read_text()
            command = text.splitlines()[0].removeprefix("// build: ").replace("gcc ", "musl-gcc ")
            self.execute("sh", "-c", command, env={"SRC": str(source), "OUT": str(self.folder / name)})
            for without_perf in variants([False], [True]):
                with self.subTest(name, without_perf=without_perf):
                    options = ["--engine", "agent", *["--wall"] * ("// mode: wall" in text)]
                    profile = self.record(self.folder / name, options=options, without_perf=without_perf)
                    self.assertEqual(profile.stdout, "ok\n")
                    for function, least in re.findall(r"^// expect: (\S+) (\S+)$", text, re.M):
                        self.assertGreaterEqual(profile.share(function), float(least), f"{function}\n{profile.report}")


if __name__ == "__main__":
    main()
