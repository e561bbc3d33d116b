"""The Mono module, read back by sonde and by Mono's own tools."""

import gzip
import re

from support import (LOG_LIBRARY, MONO_ENVIRONMENT, SONDE, Profile, Test, build, main, needs, needs_mono, needs_stock_profiler,
                     only_in_matrix, printed_numbers)


@needs_mono
class Readers(Test):
    def stock_share(self, log, name):
        report = self.execute("mprof-report", log).stdout
        self.assertRegex(report, r"Unresolved hits: +0 ")
        return float(re.search(rf"\d+ +([\d.]+) {name}", report)[1])

    @needs("mprof-report")
    def test_mprof_report_finds_the_busy_method(self):
        for ordinary in (False, True):
            profile = self.record_mono("sample=1000", build("OneBusy.cs"), 1.5, ordinary=ordinary)
            self.assertGreaterEqual(self.stock_share(profile.log, "OneBusy:Crunch"), 90)
            self.assertGreaterEqual(profile.share("ThreadStart", "OneBusy:Crunch"), 0.9)
            self.assertIn("a busy thread with a long name", self.sonde("report", profile.log, "--threads").stdout)

    @needs("mprof-report")
    def test_mprof_report_reads_native_profiles_and_gzip(self):
        self.assertGreater(self.stock_share(self.record(build("busy.c"), 0.3, suffix=".mlpd").log, "spin"), 85)
        zipped = self.record_mono("sample=1000,zip", build("OneBusy.cs"), 0.5)
        self.assertEqual(gzip.decompress(zipped.log.read_bytes())[:4], b"\x01ZPM")
        self.assertGreater(self.stock_share(zipped.log, "OneBusy:Crunch"), 70)

    @needs_stock_profiler
    def test_mono_profiler_log_reads_to_the_end(self):
        for options in ("sample=1000", "sample-real=1000"):
            profile = self.record_mono(options, build("OneBusy.cs"), 0.5)
            reader = build("ReadLog.cs", f"-r:{LOG_LIBRARY}")
            counts = printed_numbers(self.execute("mono", reader, profile.log, "Crunch").stdout)
            self.assertEqual(counts, {"hits": profile.total, "matches": profile.count("Crunch"), "undefined": 0, "unread": 0})

    @needs_stock_profiler
    @needs("mprof-report")
    def test_sonde_reads_what_mono_writes(self):
        options = "log:sample=500,alloc,legacy,jit,heapshot,output=stock.mlpd"
        self.execute("mono", f"--profile={options}", build("OneBusy.cs"), 0.5)
        profile = Profile(self, "stock.mlpd")
        stock = self.execute("mprof-report", "stock.mlpd").stdout
        self.assertEqual(profile.total, sum(map(int, re.findall(r"anaged hits: +(\d+)", stock))))
        innermost = sum(count for frames, count in profile.stacks if "OneBusy:Crunch" in frames[-1])
        self.assertEqual(innermost, int(re.search(r"(\d+) +[\d.]+ OneBusy:Crunch", stock)[1]))
        self.assertNotIn("Warning", profile.report)


@needs_mono
class Stacks(Test):
    def check_frames(self, profile):
        self.assertEqual(profile.stdout, "ok\n")
        self.assertGreaterEqual(profile.whole_share(), 0.99)
        each = profile.count("Repeat") / 11
        for path in (["TinyCalls"], ["InCorlib", "System.Number"], ["Thrown"], ["NullReference"], ["DivisionByZero"],
                     ["WithStackalloc", "Spin"], ["LargeFrame", "Use"], ["HugeFrame", "Use"]):
            self.assert_near(profile.count("mono_main", "MixedFrames:Main", "Repeat", *path), each, 0.35 * each, path)
        self.assertEqual(profile.count("Use", "Spin"), sum(profile.count("Repeat", name, "Use", "Spin") for name in ("LargeFrame", "HugeFrame")))
        for path in (["OnPool", "Repeat"], ["Main", "Plugin:First", "Repeat"], ["Main", "Plugin:Second", "Repeat"]):
            self.assert_near(profile.count(*path), each, 0.2 * each, path)

    def test_every_kind_of_frame(self):
        self.check_frames(self.record_mono("sample=2000", build("MixedFrames.cs"), suffix=".sonde"))

    @only_in_matrix
    def test_without_precompiled_code(self):
        self.check_frames(self.record_mono("sample=2000", "-O=-aot", build("MixedFrames.cs")))

    def test_under_sonde_record(self):
        self.check_frames(self.record("mono", build("MixedFrames.cs"), options=["-F", 2000]))

    def test_one_agent_however_it_is_loaded(self):
        profile = self.record("mono", "--profile=sonde:sample=5000", build("OneBusy.cs"), 0.5, env=MONO_ENVIRONMENT)
        self.assert_near(profile.count("Crunch"), 500, 50)
        self.assertIn("has no effect", profile.stderr)

    def test_limits(self):
        profile = self.record_mono("sample=1000,maxframes=2,maxsamples=1", build("OneBusy.cs"), 0.4)
        self.assertEqual(max(len(frames) for frames, _ in profile.stacks), 3)
        self.assertGreater(profile.number("; # truncated to 2 frames"), 0)
        self.assertGreater(profile.number("; # dropped by the limit"), 0)


@needs_mono
class Options(Test):
    def run_briefly(self, options, **run_options):
        return self.mono(options, build("OneBusy.cs"), 0.1, **run_options)

    def assert_is_log(self, pattern):
        logs = [path for path in self.folder.iterdir() if re.fullmatch(pattern, path.name)]
        self.assertEqual(len(logs), 1, list(self.folder.iterdir()))
        profile = Profile(self, logs[0])
        self.assertGreater(profile.count("Crunch"), 0)
        self.assertNotIn("Warning", profile.report)

    def test_every_form_of_output(self):
        for options, pattern in [("nodefaults", r"output\.mlpd"), ("output=plain", "plain"), ("output=+pid", r"pid\.\d+"),
                                 ("output=%p-%t-%%", r"\d+-20\d{12}-%"), ("output='a,b'", "a,b"),
                                 ("output=|sleep 0.2; cat > piped", "piped"), ("zip,output=z.sonde", r"z\.sonde")]:
            with self.subTest(options):
                self.assertEqual(self.run_briefly(f"{options},sample=1000").stderr, "")
                self.assert_is_log(pattern)
        with open(self.folder / "given", "wb") as file:
            self.run_briefly(f"sample=1000,output=#{file.fileno()}", pass_fds=[file.fileno()])
        self.assert_is_log("given")

    def test_help(self):
        result = self.run_briefly("help")
        self.assertIn("maxframes=N", result.stdout)
        self.assertNotIn("ok", result.stdout.split())
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_bad_options_are_named_and_the_program_runs(self):
        bad = ["sampel", "maxframes", "maxsamples=x", "zip=1", "sample=0", "sample=-1", "output=", "=", "aloc", "gc=1",
               "heapshot=0gc", "heapshot=soon", "calldepth", "calldepth=-1", "callspec", "port=70000", "port", "coverage"]
        result = self.run_briefly(",".join(bad))
        self.assertEqual(result.stdout, "ok\n")
        for item, line in zip(bad, result.stderr.splitlines(), strict=True):
            self.assertIn(f"'{item}'", line)
        self.assert_is_log(r"output\.mlpd")

    def test_output_that_cannot_be_opened(self):
        for name in ("no/such/file", "#99", "#x"):
            result = self.run_briefly(f"sample,output={name}", status=1)
            self.assertEqual((result.stdout, result.stderr.count("\n")), ("", 1))
            self.assertIn(name, result.stderr)

    def test_output_that_fails_later(self):
        for name in ("/dev/full", "|true"):
            result = self.mono(f"sample=1000,output={name}", build("OneBusy.cs"), 0.4)
            self.assertEqual(result.stdout, "ok\n")
            self.assertIn("is incomplete", result.stderr)

    def test_without_sample_the_report_says_what_to_add(self):
        self.run_briefly("")
        self.assertIn("add the option `sample`", self.execute(SONDE, "report").stdout)


@needs_mono
class Endings(Test):
    def test_log_is_whole(self):
        for ending, status in (("exit", 7), ("throw", 1), ("spawn", 0)):
            with self.subTest(ending):
                profile = self.record_mono("sample=1000", build("OneBusy.cs"), 0.3, ending, status=status)
                self.assert_near(profile.count("Crunch"), 300, 30)
                self.assertNotIn("Warning", profile.report)

    def test_sigkill_loses_at_most_a_quarter_second(self):
        for suffix in (".mlpd", ".sonde"):
            profile = self.record_mono("sample=1000", build("OneBusy.cs"), 1, "kill", suffix=suffix, status=-9)
            self.assertGreater(profile.count("Crunch"), 750)
            self.assertRegex(profile.report, "Warning .* cut short")


if __name__ == "__main__":
    main()
