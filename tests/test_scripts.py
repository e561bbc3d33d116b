"""Script frames, against programs whose call chains and shares are known."""

import collections
import glob
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import unittest

from support import IS_MATRIX, SONDE, TESTS, Profile, Test, build, main, variants, wait_until

PROGRAMS = TESTS / "programs"


def installed(name, *patterns):
    """Those of Debian and of the PATH, with others in the matrix. SONDE_INTERPRETERS lists more, with colons between."""
    paths = [f"/usr/bin/{name}", shutil.which(name)]
    paths += [path for pattern in patterns if IS_MATRIX for path in sorted(glob.glob(os.path.expanduser(pattern)))]
    paths += [path for path in os.environ.get("SONDE_INTERPRETERS", "").split(":") if os.path.basename(path).startswith(name)]
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if path and os.path.exists(path) and "shims" not in path))


class Language:
    """`callers` has each function of the changing chains with those that may call it, and `natives` the only caller of a native one."""

    def check_each(self, check, scenario, usual=("default", "attach"), further=("ring", "wall"), seconds=1):
        if not self.interpreters:
            self.skipTest("it is not installed")
        if not variants(usual, further):
            self.skipTest("only scripts/test-matrix runs it")
        for interpreter in self.interpreters:
            for way in variants(usual, further):
                with self.subTest(interpreter=interpreter, way=way):
                    profile = self.record_by(way, *interpreter, self.program, scenario, seconds=seconds)
                    # From outside, a thread is read only while it has a CPU, which other tests may leave it seldom.
                    self.assertGreater(profile.number("Scripts  #%"), 95 if way in ("default", "wall") else 25, profile.report)
                    profile.stacks = [stack for stack in profile.stacks if any(map(self.name_of, stack[0]))]
                    profile.total = sum(count for _, count in profile.stacks)
                    check(profile)

    def name_of(self, frame):
        found = re.fullmatch(rf"{self.prefix}::(.*):{re.escape(str(self.program))}(:\d+)?", frame)
        return found and found[1]

    def is_possible(self, frames):
        caller = None
        for frame in frames:
            name = self.name_of(frame)
            if name in self.callers and caller not in self.callers[name] or caller and self.natives.get(frame, caller) != caller:
                return False
            caller = name or caller
        return True

    def test_no_stack_that_never_was(self):
        def check(profile):
            impossible = [stack for stack in profile.stacks if not self.is_possible(stack[0])]
            # A thousandth, and room for chance.
            self.assertLessEqual(sum(count for _, count in impossible), profile.total // 1000 + 2, impossible)
            self.assertGreater(profile.share(f"{self.prefix}::changing"), 0.75, profile.report)
            self.assertGreater(profile.whole_share(), 0.96, profile.report)
            for function in ("left", "right"):
                self.assertGreater(profile.count(f"{self.prefix}::{function}"), 0, function)

        self.check_each(check, "changing", seconds=3 if IS_MATRIX else 0.6)

    def test_native_calls_are_in_their_place(self):
        def check(profile):
            self.assertGreater(profile.count(*self.mixed), 0.9 * profile.count(self.mixed[-1]), profile.stacks)
            self.assertGreater(profile.count(*self.mixed), 5)

        self.check_each(check, "changing", usual=["default"], further=["wall"], seconds=0.5)

    def test_shares_of_functions_and_self_time(self):
        def check(profile):
            work = profile.count(f"{self.prefix}::shares")
            self.assertGreater(work, 0.7 * profile.total, profile.report)
            self.assert_near(profile.count(f"{self.prefix}::light") / work, 0.25, 0.07, profile.report)
            own = collections.Counter()
            for frames, count in profile.stacks:
                own[self.name_of(frames[-1])] += count
            self.assertGreater(own["spin"], 0.1 * work, profile.report)
            lines = self.sonde("report", "--lines", profile.log).stdout
            shown = re.findall(rf"{re.escape(self.program.name)}:(\d+)  {self.prefix}::spin", lines)
            self.assertTrue(set(shown) & self.spin_lines if self.spin_lines else len(shown) < 3, lines)

        self.check_each(check, "shares", usual=["default"], further=["attach", "ring"])

    def check_shares(self, scenario, shares_of, truth, usual):
        """To within 2 points in the matrix. A CI run is too brief for that."""
        def check(profile):
            found = shares_of(profile)
            print(f"({scenario}: {max(abs(share - true) for share, true in zip(found, truth)) * 100:.1f} points)", end=" ", file=sys.stderr)
            for share, true in zip(found, truth):
                self.assert_near(share, true, 0.02 if IS_MATRIX else 0.1, profile.report)

        self.check_each(check, scenario, usual=usual, further={"default", "attach"} - {*usual}, seconds=12 if IS_MATRIX else 0.8)

    def test_shares_of_lines(self):
        numbers = [number for number, line in enumerate(self.program.read_text().splitlines(), 1) if line.endswith(" of 6")]

        def shares_of(profile):
            report = self.sonde("report", "--lines", profile.log).stdout
            shown = {int(line): float(share) for share, line in re.findall(rf"([\d.]+)%.*:(\d+)  {self.prefix}::lines", report)}
            return [shown.get(number, 0) / sum(shown.values()) for number in numbers]

        self.check_shares("lines", shares_of, [1 / 6, 2 / 6, 3 / 6], usual=["attach"] if self.prefix == "php" else [])

    def test_shares_of_brief_calls(self):
        def shares_of(profile):
            once, thrice = (profile.count(f"{self.prefix}::{name}") for name in ("once", "thrice"))
            self.assertGreater(once + thrice, 0.85 * profile.count(f"{self.prefix}::brief"), profile.report)
            return [once / (once + thrice)]

        self.check_shares("brief", shares_of, [1 / 4], usual=[])

    def test_with_process_vm_readv_refused(self):
        for interpreter in self.interpreters[:1]:
            profile = self.record(build("deny.c"), "errno", "process_vm_readv", *interpreter, self.program, "shares", 0.25)
            self.execute(build("deny.c"), "kill", "process_vm_readv", SONDE, "record", "-o", "killing.sonde", "--", *interpreter, self.program, "shares", 0.25)
            for each in (profile, Profile(self, "killing.sonde")):
                self.assertGreater(each.count(f"{self.prefix}::heavy", f"{self.prefix}::spin"), 20, each.report)

    def test_blocked(self):
        for interpreter in self.interpreters:
            with self.subTest(interpreter=interpreter):
                target = self.start(*interpreter, self.program, "waits", 60)
                self.assertEqual(target.stdout.readline(), "ready\n")
                self.sonde("record", "--wall", "-o", log := self.fresh_log(), "-p", target.pid, "-d", 0.2)
                self.assertGreater(Profile(self, log).count(f"{self.prefix}::main", f"{self.prefix}::waits", "blocked"), 100)
                self.assertRegex(self.sonde("stack", "-p", target.pid).stdout, rf"(?s){self.prefix}::waits.*{self.prefix}::main")
                self.kill(target)


def minor_of(python):
    return int(subprocess.check_output([python, "-c", "import sys; print(sys.version_info[1])"]))


PYTHONS = {path: minor_of(path) for path in {*installed("python3", "~/.pyenv/versions/3.*/bin/python3"), os.path.realpath(sys.executable)}}


class Python(Language, Test):
    interpreters = [[path] for path, minor in sorted(PYTHONS.items()) if minor >= 9][-(len(PYTHONS) if IS_MATRIX else 1):]
    interpreters += [["env", "PYTHON_JIT=1", path] for path, minor in PYTHONS.items() if minor >= 14 and IS_MATRIX]
    program, prefix, spin_lines = PROGRAMS / "chains.py", "py", {"19", "20"}
    callers = {"main": ["<module>"], "changing": ["main"], "left": ["changing"], "right": ["changing"], "left_inner": ["left"],
               "checksum": ["left"], "right_inner": ["right"], "key": ["right_inner"], "items": ["right_inner"],
               "spin": ["left_inner", "key", "items"]}
    natives = {"crc32_z": "checksum"}
    mixed = ("_start", "Py_RunMain", "py::main", "py::changing", "py::left", "py::checksum", "crc32_z")

    def test_function_in_the_place_of_a_freed_one(self):
        def check(profile):
            right = profile.count("py::run_even", "py::even") + profile.count("py::run_odd", "py::odd")
            self.assertGreater(right, 0.6 * profile.total, profile.report)
            self.assertLessEqual(profile.count("py::run_even", "py::odd") + profile.count("py::run_odd", "py::even"), 0.01 * right)

        self.check_each(check, "replaced", usual=["default"], further=["attach"], seconds=0.6)

    def test_deep_recursion_is_cut_at_the_limit(self):
        code = "import sys; sys.setrecursionlimit(10**6); f = lambda n: n and 1 + f(n - 1); print(sum(f(100000) for _ in range(20)))"
        if sys.version_info < (3, 11):
            self.skipTest("this Python would run out of stack")
        profile = self.record(sys.executable, "-c", code)
        self.assertEqual(profile.stdout, "2000000\n")
        self.assertGreater(profile.share("[truncated]", "py::<lambda>", "py::<lambda>"), 0.5, profile.report)

    def test_unknown_version_gets_native_frames_and_a_message(self):
        old = [path for path, minor in PYTHONS.items() if minor < 9]
        if not old:
            self.skipTest("no CPython before 3.9 is installed")
        profile = self.record(old[0], self.program, "changing", 0.2)
        self.assertEqual(profile.count("py::main"), 0)
        self.assertIn("does not know the layout of CPython before 3.9", profile.report)

    def test_names_of_any_alphabet(self):
        code = "def größe(): 函数()\ndef 函数(): 𠀀()\ndef 𠀀():\n for _ in range(5000000): pass\ngröße()"
        self.assertGreater(self.record(sys.executable, "-c", code).count("py::größe", "py::函数", "py::𠀀"), 10)


PHPS = installed("php")
JIT = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M"]


class Php(Language, Test):
    interpreters = [[path] for path in PHPS]
    program, prefix, spin_lines = PROGRAMS / "chains.php", "php", {"6", "7"}
    callers = {**Python.callers, "main": ["{main}"], "key_of": ["right_inner"], "spin": ["left_inner", "key_of", "items"]}
    natives = {"deflate": "checksum"}
    mixed = ("_start", "zend_execute", "php::main", "php::changing", "php::left", "php::checksum", "php::gzdeflate", "deflate")

    def test_closures(self):
        def check(profile):
            for method in ("even", "odd"):
                self.assertGreater(profile.share(f"php::Closures::{method}", "closure", "php::spin"), 0.3, profile.stacks)

        self.check_each(check, "closures", usual=["default"], further=["attach"], seconds=0.4)


FPM = next(iter(sorted(glob.glob("/usr/sbin/php-fpm*"))), None)


@unittest.skipUnless(FPM, "php-fpm is not installed")
class PhpFpm(Test):
    def request(self, script):
        def record(kind, body):
            return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body

        begin, parameters, input_stream = 1, 4, 5
        pairs = [(b"SCRIPT_FILENAME", bytes(script)), (b"REQUEST_METHOD", b"GET")]
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.folder / "socket"))
            connection.sendall(record(begin, struct.pack(">H6x", 1))
                               + record(parameters, b"".join(bytes([len(key), len(value)]) + key + value for key, value in pairs))
                               + record(parameters, b"") + record(input_stream, b""))
            return connection.makefile("rb").read()

    def test_scripts_that_take_turns_in_a_worker(self):
        """Without OPcache, each request's functions take the addresses of the last one's."""
        (self.folder / "config").write_text(f"[global]\nerror_log=/dev/null\n[pool]\nlisten={self.folder}/socket\npm=static\npm.max_children=1\n")
        for name, rounds in (("light", 10**7), ("heavy", 3 * 10**7)):
            (self.folder / f"{name}.php").write_text(f"<?php function {name}() {{ for ($i = 0; $i < {rounds}; $i++); echo 'done'; }} {name}();")
        recorder = self.start(SONDE, "record", "-o", log := self.fresh_log(), "--", FPM, "-n", "-F", "-y", self.folder / "config", ordinary=True)
        wait_until((self.folder / "socket").exists)
        for name in ["light", "heavy"] * 6:
            self.assertIn(b"done", self.request(self.folder / f"{name}.php"))
        recorder.terminate()
        self.finish(recorder, status=None)
        profile = Profile(self, log)
        light, heavy = (profile.count(f"{name}.php", f"php::{name}") for name in ("light", "heavy"))
        self.assertGreater(light + heavy, 0.7 * profile.total, profile.report)
        self.assert_near(light / (light + heavy), 0.25, 0.12, profile.report)


class PhpWithJit(Language, Test):
    interpreters = [[path, *JIT, f"-dopcache.jit={mode}"] for path in PHPS for mode in variants(["tracing"], ["function"])]
    test_blocked = test_native_calls_are_in_their_place = test_with_process_vm_readv_refused = None
    test_shares_of_lines = test_shares_of_brief_calls = None
    program, prefix, spin_lines, callers, natives, mixed = Php.program, "php", None, Php.callers, Php.natives, Php.mixed


if __name__ == "__main__":
    main()
