"""Ruby's script frames. test_scripts.py has the tests that all languages share."""

import collections
import os
import pathlib
import re
import subprocess

import test_scripts
from support import Test, main, only_in_matrix

Build = collections.namedtuple("Build", "path version library has_yjit")


def build_of(ruby):
    code = "puts RUBY_VERSION, File.read('/proc/self/maps')[%r{/.*/libruby.*}].to_s"
    version, library = subprocess.check_output([ruby, "--disable-gems", "-e", code], text=True).split("\n")[:2]
    return Build(ruby, version, library, "+YJIT" in subprocess.run([ruby, "--yjit", "-v"], capture_output=True, text=True).stdout)


BUILDS = [build for build in map(build_of, test_scripts.installed("ruby", "~/.rbenv/versions/*/bin/ruby")) if "3.1" <= build.version < "4.1"]


class Ruby(test_scripts.Language, Test):
    interpreters = [[build.path, "--disable-gems"] for build in BUILDS]
    program, prefix, spin_lines = test_scripts.PROGRAMS / "chains.rb", "rb", {"14", "15"}
    callers = {"main": ["<main>"], "changing": ["main"], "left": ["changing"], "right": ["changing"], "left_inner": ["left"],
               "checksum": ["left"], "right_inner": ["right"], "block in right_inner": ["right_inner"], "key": ["block in right_inner"],
               "spin": ["left_inner", "key"]}
    natives = {"crc32_z": "checksum", "rb_block_call": "right_inner"}
    mixed = ("_start", "ruby_run_node", "rb::main", "rb::changing", "rb::left", "rb::checksum", "crc32_z")

    def builds(self, having):
        builds = [build for build in BUILDS if getattr(build, having)]
        if not builds:
            self.skipTest("no such Ruby is installed")
        return builds

    def record_with_library(self, build, change):
        """Runs with a changed copy of libruby."""
        copy = self.folder / pathlib.Path(build.library).name
        copy.write_bytes(pathlib.Path(build.library).read_bytes())
        change(copy)
        return self.record(build.path, "--disable-gems", "-e", "def work = (i = 0; i += 1 while i < 10_000_000); [1].each { work }",
                           env={"LD_PRELOAD": str(copy), "LD_LIBRARY_PATH": os.path.dirname(build.library)})

    def test_threads_and_fibers(self):
        def check(profile):
            self.assertGreater(profile.count("rb::block (2 levels) in threads", "rb::in_thread", "rb::light"), 5, profile.stacks)
            self.assertGreater(profile.count("rb::block in threads", "rb::in_fiber", "rb::heavy"), 5, profile.stacks)
            self.assertEqual(profile.count("rb::main", "rb::spin"), 0)

        self.check_each(check, "threads", usual=["default"], further=["wall"], seconds=0.4)

    def test_yjit(self):
        for build in self.builds("has_yjit"):
            with self.subTest(build.path):
                profile = self.record_by("default", build.path, "--disable-gems", "--yjit", self.program, "changing", seconds=0.5)
                impossible = [stack for stack in profile.stacks if not self.is_possible(stack[0])]
                self.assertLessEqual(sum(count for _, count in impossible), 1, impossible)
                self.assertGreater(profile.count("_start", "rb::main", "rb::changing"), 0.9 * profile.count("rb::main"), profile.report)
                self.assertGreater(profile.number("Scripts  #%"), 95, profile.report)
                self.assertGreater(profile.count(*self.mixed), 5)

    def test_stack_of_a_running_thread(self):
        self.need_perf_as()
        for build in self.builds("path"):
            with self.subTest(build.path):
                target = self.start(build.path, "--disable-gems", *["--yjit"] * build.has_yjit, self.program, "shares", 60)
                self.assertEqual(target.stdout.readline(), "ready\n")
                self.assertRegex(self.sonde("stack", "-p", target.pid).stdout, r"(?s)rb::main.*rb::<main>.*ruby_run_node")
                self.kill(target)

    def test_lines_of_a_long_method(self):
        """Ruby indexes the first instructions in another way than later ones, and those in blocks."""
        loop = "i = 0; i += 1 while i < 4_000_000\n"
        code = "def long\n" + loop + "i = i.abs\n" * 20 + loop + "i = i.abs\n" * 400 + loop + "end\nlong"
        for build in self.builds("path"):
            with self.subTest(build.path):
                report = self.sonde("report", "--lines", self.record(build.path, "--disable-gems", "-e", code).log).stdout
                self.assertEqual(set(re.findall(r"-e:(\d+)  rb::long", report)[:3]), {"2", "23", "424"}, report)

    @only_in_matrix
    def test_method_in_the_place_of_a_freed_one(self):
        def check(profile):
            right = profile.count("rb::run_even", "rb::even") + profile.count("rb::run_odd", "rb::odd")
            self.assertGreater(right, 0.5 * profile.total, profile.report)
            self.assertLessEqual(profile.count("rb::run_even", "rb::odd") + profile.count("rb::run_odd", "rb::even"), 0.01 * right)

        self.check_each(check, "replaced", usual=["default"], further=[], seconds=0.6)

    @only_in_matrix
    def test_stripped(self):
        for build in self.builds("library"):
            with self.subTest(build.path):
                profile = self.record_with_library(build, lambda copy: self.execute("strip", copy))
                self.assertGreater(profile.share("_start", "rb::<main>", "rb::block in <main>", "rb::work"), 0.5, profile.report)

    def test_unknown_version_gets_native_frames_and_a_message(self):
        build = self.builds("library")[0]
        version = build.version.encode() + b"\0"
        profile = self.record_with_library(build, lambda copy: copy.write_bytes(copy.read_bytes().replace(version, b"9" + version[1:])))
        self.assertEqual(profile.count("rb::work"), 0)
        self.assertIn(f"does not know the layout of this build of Ruby 9{build.version[1:]}", " ".join(profile.report.split()))
        self.assertIn("Ruby script frames are absent", profile.report)


if __name__ == "__main__":
    main()
