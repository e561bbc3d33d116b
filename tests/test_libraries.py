"""What sonde's libraries need, export, and call from the signal handler; and logs of every format version."""

import re

from support import BUILD, PREFIX, TESTS, Profile, Test, main, needs_mono

AGENT = PREFIX / "lib/libsonde-agent.so"
MODULE = PREFIX / "lib/libmono-profiler-sonde.so"


class Symbols(Test):
    def symbols(self, *arguments):
        lines = self.execute("nm", *arguments).stdout.splitlines()
        return {line.split()[-1].split("@")[0] for line in lines if len(line.split()) > 1}

    def needed(self, library):
        return set(re.findall(r"NEEDED.*\[(.*)\]", self.execute("readelf", "-d", library).stdout)) - {"ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"}

    def test_handler_calls_nothing_outside_itself(self):
        archives = BUILD / "libsonde_handler.a", BUILD / "libsonde_raw_events.a"
        outside = self.symbols("--undefined-only", *archives) - self.symbols("--defined-only", *archives)
        self.assertEqual({name for name in outside if not name.startswith("__aarch64_")} - {"_GLOBAL_OFFSET_TABLE_"}, {"agent"})

    def test_agent_needs_only_libc_and_never_allocates(self):
        for agent in (AGENT, AGENT.with_name(f"heap-{AGENT.name}")):
            self.assertEqual(self.needed(agent), {"libc.so.6"})
            self.assertFalse(self.symbols("-D", "--undefined-only", agent) & {"malloc", "calloc", "realloc", "strdup", "fopen"})

    def test_exports(self):
        libc = re.search(r"/\S*libc\.so\.6", self.execute("ldd", AGENT).stdout)[0]
        own = self.symbols("-D", "--defined-only", AGENT) - self.symbols("-D", "--defined-only", libc)
        self.assertEqual({name for name in own if not name.startswith("GLIBC_")}, {"sonde_private_join", "__gmon_start__", "__asan_default_options"})
        self.assertEqual(self.symbols("-D", "--defined-only", PREFIX / "lib/libsonde-collector.so"), {"sonde_private_start"})

    def test_library_exports_its_header_with_versions_and_needs_only_libc(self):
        library = PREFIX / "lib/libsonde.so"
        public = re.search(r"visibility push(.*)visibility pop", (PREFIX / "include/sonde.h").read_text(), re.S)[1]
        declared = set(re.findall(r"^(?!typedef)\w[\w *]*?(sonde_\w+)(?:\(|;)", public, re.M))
        exported = set(re.findall(r" [TDB] (\S+)", self.execute("nm", "-D", library).stdout))
        self.assertEqual(exported, {f"{name}@@SONDE_0.1" for name in declared} | {"sonde_private_calls@@SONDE_PRIVATE", "__gmon_start__@@SONDE_PRIVATE"})
        self.assertEqual(self.needed(library), {"libc.so.6"})

    @needs_mono
    def test_mono_module_brings_nothing_into_the_global_scope(self):
        self.assertEqual(self.needed(MODULE), {"libc.so.6"})
        self.assertEqual(self.symbols("-D", "--defined-only", MODULE), {"mono_profiler_init_sonde", "__gmon_start__"})
        for name in ("sonde_coverage", "sonde_aot"):
            module = PREFIX / f"lib/libmono-profiler-{name}.so"
            # Mono itself needs zlib.
            self.assertEqual(self.needed(module), {"libc.so.6", "libz.so.1"})
            self.assertEqual(self.symbols("-D", "--defined-only", module), {f"mono_profiler_init_{name}"})


class OldLogs(Test):
    def test_each_opens_whole(self):
        logs = [path for path in (TESTS / "logs").iterdir() if path.suffix in (".sonde", ".mlpd")]
        self.assertGreaterEqual(len(logs), 2)
        for log in logs:
            with self.subTest(log.name):
                folded = self.sonde("export", log, "--format", "folded", "--threads", *["--event", "peak"] * ("heap" in log.name))
                self.assertEqual(folded.stderr, "")
                self.assertCountEqual(folded.stdout.splitlines(), log.with_name(log.name + ".folded").read_text().splitlines())
                self.assertIn("% whole", Profile(self, log).report)


if __name__ == "__main__":
    main()
