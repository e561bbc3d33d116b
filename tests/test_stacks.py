"""Whole stacks where the usual ways fail: without CFI, in musl, in fibers, in moved code and across Go's stacks."""

import os
import pathlib
import random
import re
import shutil
import subprocess
import unittest

from support import (BUILD, IS_X86, SONDE, TESTS, Profile, Test, build, main, needs, needs_perf, needs_root, only_in_matrix, printed_numbers,
                     variants)

x86_only = unittest.skipUnless(IS_X86, "it is for x86-64 only")
INLINED = ("hidden_worker", "shapes::Grid::step", "shapes::Grid::scramble")


class Stacks(Test):
    def profile(self, way, *command, seconds=0.25):
        return self.record_by(way, *command, seconds=seconds, attached_seconds=2 * seconds)

    def check_each_way(self, check, *command, usual=("default", "attach"), further=("ring", "wall"), **options):
        for way in variants(usual, further):
            with self.subTest(way):
                check(self.profile(way, *command, **options))

    def assert_callers(self, profile, leaf, *callers):
        """Nearly all stacks with the leaf are whole and have these callers, and no whole one lacks them."""
        total, right, cut = profile.count(leaf), profile.count(*callers, leaf), profile.count("[incomplete]", leaf)
        cut_later = profile.count("[incomplete]", *callers, leaf)
        self.assertGreater(total, 0, profile.report)
        self.assertEqual(total - cut, right - cut_later, profile.stacks)
        self.assertLessEqual(cut, 0.1 * total + 5, profile.stacks)

    def assert_whole(self, profile):
        self.assertGreater(profile.total, 0)
        self.assertLessEqual(profile.count("[incomplete]"), 0.1 * profile.total + 5, profile.stacks)

    def stripped(self, program, *options):
        self.execute("objcopy", "--strip-all", *options, program, "program")
        return self.folder / "program"

    def split(self, program):
        self.execute("objcopy", "--only-keep-debug", "--compress-debug-sections", program, "kept.debug")
        return self.stripped(program, "--add-gnu-debuglink=kept.debug")


@x86_only
class WithoutCfi(Stacks):
    ROUTINES = ("saves_registers", "untyped_label", "calls_nameless", "without_size", "sp_in_register", "sp_on_stack", "realigns_and_calls")

    def test_assembly(self):
        def check(profile):
            self.assert_whole(profile)
            for routine in filter(profile.count, self.ROUTINES):
                self.assert_callers(profile, routine, "_start", "main", "run_routines")
            self.assertGreater(sum(profile.share("run_routines", routine) for routine in self.ROUTINES), 0.7, profile.stacks)
            # The label must not absorb the code that follows it.
            self.assertEqual(profile.count("calls_nameless", "untyped_label"), 0)

        self.check_each_way(check, build("bare_assembly.c"))

    def test_each_routine_is_named(self):
        program = build("bare_assembly.c")
        for file in (program, self.split(program)):
            profile = self.profile("default", file, seconds=0.5)
            for routine in self.ROUTINES:
                self.assert_callers(profile, routine, "main", "run_routines")
            self.assertEqual(profile.count("calls_nameless", "untyped_label"), 0)

    def test_stripped_assembly(self):
        program = self.stripped(build("bare_assembly.c"), "--keep-symbol=run_routines", "--keep-symbol=main")

        def check(profile):
            self.assert_whole(profile)
            self.assertGreater(profile.share("main", "run_routines"), 0.8, profile.stacks)

        self.check_each_way(check, program, usual=["default"], further=["ring", "attach", "wall"])

    def check_musl(self, profile):
        self.assert_whole(profile)
        for leaf, caller in (("copies", "worker"), ("compare", "formats_and_sorts"), ("handler", "raises")):
            if profile.count(leaf) > 30:
                self.assert_callers(profile, leaf, caller)
        self.assertGreater(profile.count("worker", "copies"), 0)
        if "blocked" in str(profile.stacks):
            self.assert_callers(profile, "nap", "sleeper")

    @needs("musl-gcc")
    def test_musl(self):
        for flags in ((), ("-static",)):
            self.check_each_way(self.check_musl, build("in_libc.c", *flags, compiler="musl-gcc"), usual=["ring and wall"], further=["ring", "attach"])

    @needs("musl-gcc")
    def test_stripped_musl(self):
        kept = [f"--keep-symbol={name}" for name in ("worker", "copies", "formats_and_sorts", "handler", "raises", "compare")]
        program = self.stripped(build("in_libc.c", "-static", compiler="musl-gcc"), *kept)
        self.check_each_way(self.check_musl, program, usual=["attach"], further=["ring"])

    def test_tracing_agrees_with_cfi(self):
        """On sonde's own code, as the compiler at hand has built it."""
        lines = re.findall(r"^ +(\w+):\t(.*)", self.execute("objdump", "-d", "--no-show-raw-insn", "-j", ".text", SONDE).stdout, re.M)
        addresses = [f"{address} 0" for address, text in lines if not re.search(r"nop|xchg +%ax|int3", text)]
        addresses += [f"{after} 1" for (_, text), (after, _) in zip(lines, lines[1:]) if text.startswith("call")]
        chosen = "\n".join(random.Random(1).sample(addresses, 3000))
        result = subprocess.run([BUILD / "tests/compare_flow", SONDE], input=chosen, text=True, capture_output=True, check=True, timeout=120)
        counts = printed_numbers(result.stdout)
        self.assertGreater(counts["same"], 0.8 * counts["total"], result.stdout)
        self.assertLess(counts["wrong"] + counts["wrong_guesses"], 0.003 * counts["total"], result.stderr)


class DebugFiles(Stacks):
    def build_without_eh_frame(self, *flags):
        return build("two_frames.c", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", *flags)

    def check_two_frames(self, profile):
        self.assert_callers(profile, "inner_work", "_start", "main", "outer_work")

    def test_debug_frame_in_a_separate_file(self):
        self.check_each_way(self.check_two_frames, self.split(self.build_without_eh_frame()), usual=["default"], further=["ring", "attach", "wall"])
        self.check_two_frames(self.profile("default", self.split(self.build_without_eh_frame("-Wl,--build-id=none"))))

    @needs_root
    @needs("unshare", "mount")
    def test_debug_file_that_only_a_container_has(self):
        if self.execute("unshare", "--mount", "mount", "-t", "tmpfs", "none", "/usr/lib/debug", status=None).returncode:
            self.skipTest("/usr/lib/debug cannot be covered here")
        program = self.split(self.build_without_eh_frame())
        os.rename(self.folder / "kept.debug", self.folder / "elsewhere")
        build_id = re.search(r"Build ID: (\w+)", self.execute("readelf", "-n", program).stdout)[1]
        folder = f"/usr/lib/debug/.build-id/{build_id[:2]}"
        # The link is to an absolute path, which means nothing outside.
        script = (f"mount -t tmpfs none /usr/lib/debug && mkdir -p {folder} && cp elsewhere /usr/lib/debug/file && "
                  f"ln -s /usr/lib/debug/file {folder}/{build_id[2:]}.debug && exec {program} $0")
        self.check_each_way(self.check_two_frames, "unshare", "--mount", "sh", "-c", script)

    def check_package(self, tool, *flags, compiler=None):
        built = build("inlined.cc", "-gsplit-dwarf", *flags, compiler=compiler)
        program = shutil.copy(built, self.folder / "program")
        parts = list(built.parent.glob("*.dwo"))
        self.execute(tool, "-o", "program.dwp", *parts)
        for part in parts:
            part.unlink()
        profile = self.record(program)
        self.assertGreater(profile.share(*INLINED), 0.1, profile.report)
        self.assertGreater(profile.count("hidden_worker", "pause", "spin"), 0, profile.report)
        return program

    @needs("llvm-dwp")
    def test_dwarf_package(self):
        self.check_package("llvm-dwp", "-gdwarf-5")

    @needs("dwp")
    def test_dwarf_package_of_version_4(self):
        program = self.check_package("dwp", "-gdwarf-4", "-fno-reorder-functions", "-fno-reorder-blocks-and-partition")
        package = self.folder / "program.dwp"
        package.write_bytes(package.read_bytes()[:5000])
        self.assertEqual(self.record(program).count(*INLINED), 0)

    @only_in_matrix
    @needs("clang++", "llvm-dwp")
    def test_dwarf_package_of_clang(self):
        for version in ("-gdwarf-4", "-gdwarf-5"):
            self.check_package("llvm-dwp", version, "-w", compiler="clang++")


@needs_perf
class MovedText(Stacks):
    def test_anonymous_copy(self):
        def check(profile):
            self.assert_whole(profile)
            self.assert_callers(profile, "inner_work", "_start", "main", "outer_work")

        for flags in variants([()], [("-no-pie",), ("-static",)]):
            self.check_each_way(check, build("two_frames.c", *flags), "move", usual=["ring", "attach"], further=["default", "ring and wall"])

    @x86_only
    def test_other_code_does_not_get_the_old_name(self):
        profile = self.profile("attach", build("two_frames.c"), "replace")
        self.assertEqual(profile.count("replaced"), 0)
        self.assertGreater(profile.share("[unknown]"), 0.5, profile.report)

    @needs("node")
    def test_node(self):
        script = "console.log('ready'); for (const end = Date.now() + 1000 * process.argv[1]; Date.now() < end;) JSON.parse(JSON.stringify(process.versions))"

        def check(profile):
            self.assertGreater(profile.whole_share(), 0.8, profile.report)

        # Without its JIT, it needs no perf map.
        self.check_each_way(check, "node", "--use-largepages=on", "--jitless", "-e", script, usual=["attach"], further=["default", "ring"])


class Fibers(Stacks):
    def check(self, profile):
        self.assert_callers(profile, "in_fiber")
        self.assertEqual(profile.count("main", "in_fiber"), 0)

    def check_fibers(self, program):
        self.check_each_way(self.check, program, usual=["attach"], further=["default", "ring"])
        self.check(self.profile("wall", program, "sleep", seconds=0.02))

    def test_makecontext(self):
        self.check_fibers(build("fibers.cc"))

    @x86_only
    @unittest.skipUnless(pathlib.Path("/usr/include/boost/context/fiber.hpp").exists(), "Boost.Context is not installed")
    def test_boost(self):
        for library in variants(["-lboost_context"], ["-l:libboost_context.a"]):
            self.check_fibers(build("fibers.cc", "-DBOOST", library))

    def test_greenlet_has_no_frames_of_another(self):
        python = "/usr/bin/python3"
        if not shutil.which(python) or self.execute(python, "-c", "import greenlet", status=None).returncode:
            self.skipTest("greenlet is not installed")

        def check(profile):
            self.assert_whole(profile)
            self.assertGreater(sum(count for frames, count in profile.stacks if "greenlet" in frames[0]), 0.4 * profile.total, profile.stacks)

        self.check_each_way(check, python, TESTS / "programs/greenlets.py", usual=["attach"], further=["default", "ring", "wall"])


@x86_only
@needs_perf
@needs("go")
class Go(Stacks):
    def go(self, work, way="default", **options):
        profile = self.profile(way, build("system_stack.go"), work, **options)
        for name in ("keeps_fp", "spoils_fp", "sleeps"):
            self.assertEqual(profile.count("main.callerA", f"{name}_b") + profile.count("main.callerB", f"{name}_a"), 0, profile.stacks)
        return profile

    def test_brief_calls_to_c(self):
        for way in variants(["default"], ["attach", "wall"]):
            self.assert_callers(self.go("brief", way), "keeps_fp_a", "runtime.goexit", "main.main", "main.callerA", "runtime.cgocall")

    def test_brief_calls_without_a_frame_pointer_get_no_wrong_caller(self):
        self.assertGreater(self.go("spoilt").count("runtime.asmcgocall", "spoils_fp_a"), 0)

    def test_long_calls_without_a_frame_pointer(self):
        profile = self.go("long")
        whole = sum(profile.count("runtime.goexit", f"main.caller{twin}", "runtime.cgocall", f"spoils_fp_{twin.lower()}") for twin in "AB")
        self.assertGreater(whole, 0.3 * profile.total, profile.stacks)

    def test_blocked_in_c(self):
        self.assert_callers(self.go("sleep", "wall"), "sleeps_a", "runtime.goexit", "main.callerA", "runtime.cgocall")

    def test_callback(self):
        profile = self.go("callback")
        self.assert_callers(profile, "main.spin", "runtime.goexit", "main.main", "runtime.cgocall", "runtime.systemstack_switch", "main.back")

    def test_clock(self):
        self.assert_callers(self.go("clock"), "main.readClock", "runtime.goexit", "main.main")
        self.assert_whole(self.go("clock", "attach"))

    def test_garbage_collector(self):
        profile = self.go("garbage", seconds=0.6)
        self.assert_whole(profile)
        self.assertGreater(profile.count("runtime.goexit", "runtime.systemstack"), 0, profile.stacks)
        for frames, _ in profile.stacks:
            if frames[0] == "runtime.goexit" and "runtime.gcBgMarkWorker.func2" in frames:
                self.assertIn("runtime.gcBgMarkWorker", frames)


if __name__ == "__main__":
    main()
