"""`sonde annotate`, against programs with known hot lines, and against objdump."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import unittest

from support import (BUILD, IS_X86, SONDE, TESTS, KnownLog, Test, build, main, needs, needs_mono, needs_perf, only_in_matrix,
                     variants)
from test_32_bit import M32, obstacle

PROGRAMS = TESTS / "programs"
SOURCE = PROGRAMS / "annotated.c"
only_on_x86 = unittest.skipUnless(IS_X86, "this is not x86-64")


def line_of(mark, source=SOURCE):
    [number] = [number for number, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(f"// {mark}")]
    return number


def instructions_of(annotation):
    return [instruction for code in annotation["code"] for instruction in code["instructions"]]


class Annotating(Test):
    def log_of(self, *command, options=(), **run_options):
        log = self.fresh_log()
        self.sonde("record", "-o", log, *options, "--", *command, **run_options)
        return log

    def annotate(self, *arguments):
        return json.loads(self.sonde("annotate", "--json", *arguments).stdout)

    def assert_work(self, work):
        """The sample of a division lands in its own loop on any CPU."""
        [file] = work["files"]
        lines = {line["number"]: line for line in file["lines"]}
        for mark, share, is_self in (("own loop", 1 / 2, True), ("inlined call", 1 / 4, False), ("direct call", 1 / 8, False), ("indirect call", 1 / 8, False)):
            line = lines[line_of(mark)]
            self.assert_near(line["total"] / work["total"], share, 0.13, mark)
            self.assertGreater(line["total"], 0, mark)
            self.assert_near(line["self"] / line["total"], is_self, 0.2, mark)
            self.assertEqual(sum(each["total"] for each in instructions_of(work) if each["line"] == line["number"]), line["total"], mark)
        self.assertEqual(sum(each["total"] for each in instructions_of(work)), work["total"])
        self.assertEqual(sum(line["self"] for line in lines.values()), work["self"])

    def assert_as_binutils(self, program, name, code):
        """Every instruction, sampled or not: its address, mnemonic, target, line and inlined functions."""
        listing = self.execute("objdump", f"--disassemble={name}", "--no-show-raw-insn", program).stdout
        theirs = {int(address, 16): text for address, text in re.findall(r"^ +([0-9a-f]+):\t(.*)$", listing, re.M)}
        self.assertEqual([int(each["address"], 16) for each in code["instructions"]], list(theirs))
        places = self.execute("llvm-symbolizer", "--output-style=JSON", f"--obj={program}", *map(hex, theirs)).stdout
        for ours, text, place in zip(code["instructions"], theirs.values(), json.loads(places)):
            if ours["text"] != "nop":
                self.assertEqual(ours["text"].split()[0][:3], text.split()[0][:3], text)
            if target := re.fullmatch(r"(\S+).*\s([0-9a-f]+) <(.*)>(\s+//.*)?", text.split("#")[0] if IS_X86 else text):
                if target[1] in ("call", "bl"):
                    self.assertTrue(ours["text"].endswith(f"0x{target[2]} <{target[3]}>"), (ours, text))
                elif not target[1].startswith("adr"):
                    self.assertEqual(ours["jump_target"], f"0x{target[2]}", text)
            self.assertEqual(ours["line"] or 0, place["Symbol"][-1]["Line"], ours)
            self.assertEqual(ours["inlined"], [frame["FunctionName"] for frame in place["Symbol"][-2::-1]] if len(place["Symbol"]) > 1 else [], ours)
        targets = {each["jump_target"] for each in code["instructions"]}
        self.assertEqual([each["is_jump_target"] for each in code["instructions"]], [each["address"] in targets for each in code["instructions"]])


class Native(Annotating):
    def test_lines_instructions_and_hosts_after_the_binary_is_gone(self):
        program = shutil.copy(build("annotated.c"), self.folder)
        log = self.log_of(program, 600)
        os.remove(program)
        work = self.annotate(log, "work")
        self.assert_work(work)
        self.assertEqual(work["notes"], [])
        lines = work["files"][0]["lines"]
        self.assertEqual(lines[0]["number"], line_of("work starts"))
        self.assertEqual([line["text"] for line in lines], SOURCE.read_text().expandtabs(4).splitlines()[lines[0]["number"] - 1:lines[-1]["number"]])
        [cold] = [each for each in instructions_of(work) if "<srand@plt>" in each["text"]]
        self.assertEqual((cold["total"], cold["line"], cold["inlined"], cold["inlined_line"]), (0, line_of("cold inlined call"), ["never_run"], line_of("cold call")))
        self.assertEqual([(each["line"], each["callee"]) for each in instructions_of(work) if "callee" in each], [(line_of("indirect call"), "callee")])

        inlined = self.annotate(log, "only_inlined")
        self.assertEqual(sorted(code["host"] for code in inlined["code"]), ["recurse", "work"])
        self.assertEqual({each["line"] for each in instructions_of(inlined)}, {line_of("inlined loop")})
        self.assertEqual(sum(each["self"] for each in instructions_of(inlined)), inlined["self"])
        self.assertEqual(inlined["files"][0]["lines"][0]["number"], line_of("inlined starts"))

        caller = self.annotate(log, "main")
        self.assertEqual(len([line for line in caller["files"][0]["lines"] if line["total"] > caller["total"] / 20]), 2)
        self.assertLess(self.annotate("--time", "0-0.1", log, "work")["total"], work["total"] / 2)

    def test_recursion_counts_once(self):
        recurse = self.annotate(self.log_of(build("annotated.c", "-O0"), 150), "recurse")
        [line] = [line for line in recurse["files"][0]["lines"] if line["number"] == line_of("recursive call")]
        [call] = [each for each in instructions_of(recurse) if "<recurse>" in each["text"]]
        for total in (line["total"], call["total"]):
            self.assertTrue(0.8 * recurse["total"] < total <= recurse["total"] < recurse["all"], recurse)

    @needs("objdump", "llvm-symbolizer", "clang")
    def test_as_binutils_has_it(self):
        for flags, compiler in variants([((), "gcc")], [((), "clang"), (("-O0",), "gcc"), (("-gdwarf-4", "-no-pie"), "gcc"), (("-gsplit-dwarf",), "gcc")]):
            with self.subTest(flags=flags, compiler=compiler):
                program = build("annotated.c", *flags, compiler=compiler)
                [code] = self.annotate(self.log_of(program, 100), "work")["code"]
                self.assert_as_binutils(program, "work", code)

    @only_in_matrix
    @needs_perf
    @needs("objdump", "llvm-symbolizer")
    def test_32_bit(self):
        if obstacle():
            self.skipTest(obstacle())
        program = build("annotated.c", *M32)
        work = self.annotate(self.log_of(program, 600), "work")
        self.assertEqual(work["code"][0]["architecture"], "x86")
        self.assert_work(work)
        self.assert_as_binutils(program, "work", work["code"][0])

    def test_stripped_function_has_instructions(self):
        log = self.log_of(build("annotated.c", "-s"), 100)
        hottest = max(json.loads(self.sonde("report", "--json", log).stdout)["functions"], key=lambda function: function["self"])
        annotation = self.annotate(log, hottest["name"])
        self.assertEqual(sum(each["self"] for each in instructions_of(annotation)), annotation["self"])
        self.assertRegex(" ".join(annotation["notes"]), "no lines.*-g")

    def test_rotated_logs_stand_alone_and_merge(self):
        self.sonde("record", "--rotate", "200ms", "--", build("annotated.c"), 700)
        logs = sorted(self.folder.glob("*.sonde"))
        self.assertGreater(len(logs), 1)
        self.assertEqual(len(self.annotate(logs[-2], "work")["code"]), 1)
        merged = self.annotate(*logs, "work")
        self.assertEqual(len(merged["code"]), 1)
        self.assert_work(merged)

    @only_in_matrix
    def test_code_stays_one_when_the_log_forgets(self):
        spin = self.annotate(self.log_of(build("many_stacks.c"), options=["-F", 4000]), "spin")
        [code] = spin["code"]
        self.assertEqual(code["total"], spin["total"])

    def test_two_builds_stay_apart(self):
        script = f"cp {build('annotated.c', '-Wl,--build-id=none')} p; ./p 100; rm p; cp {build('annotated.c', '-O1', '-Wl,--build-id=none')} p; ./p 100"
        work = self.annotate(self.log_of("sh", "-c", script, options=variants([], ["-r", 2])), "work")
        first, second = ([each["text"] for each in code["instructions"]] for code in work["code"])
        self.assertNotEqual(first, second)
        self.assertEqual(sum(each["total"] for each in instructions_of(work)), work["total"])


class Source(Annotating):
    def compile(self, compiler="gcc"):
        self.source = self.folder / "annotated.c"
        shutil.copy(SOURCE, self.source)
        self.execute(compiler, "-O2", "-gdwarf-5", "annotated.c", "-o", "program")

    def date_source(self, seconds):
        os.utime(self.source, (time.time() + seconds,) * 2)

    def assert_state(self, state, *logs):
        annotation = self.annotate(*logs, "work")
        [file] = annotation["files"]
        self.assertEqual(file["state"], state)
        self.assertEqual({line["text"] is not None for line in file["lines"]}, {state == "same"})
        self.assertIn(line_of("own loop"), [line["number"] for line in file["lines"] if line["self"]])
        for view in (["annotate", *logs, "work"], ["report", "--lines", *logs]):
            self.assertEqual("DIVIDE" in self.sonde(*view).stdout, state == "same")

    def test_changed_after_the_build_or_the_recording(self):
        self.compile()
        first = self.log_of("./program", 60)
        self.assert_state("same", first)
        self.source.write_text("\n" + SOURCE.read_text())
        self.date_source(5)
        self.assert_state("changed", first)
        self.assert_state("changed", self.log_of("./program", 60))
        self.compile()
        rebuilt = self.log_of("./program", 60)
        self.assert_state("same", rebuilt)
        self.assert_state("changed", first, rebuilt)
        self.source.unlink()
        self.assert_state("missing", rebuilt)

    @needs("clang")
    def test_md5_outranks_the_date(self):
        self.compile("clang")
        self.date_source(5)
        self.assert_state("same", self.log_of("./program", 60))
        self.source.write_text("\n" + SOURCE.read_text())
        self.date_source(-500)
        self.assert_state("changed", self.log_of("./program", 60))

    @only_in_matrix
    @needs_perf
    def test_script_that_changed_before_attaching(self):
        self.source = self.folder / "script.py"
        self.source.write_text("def spin():\n    print('ready', flush=True)\n    while True: pass\nspin()\n")
        target = self.start(sys.executable, self.source)
        target.stdout.readline()
        for state in ("same", "changed"):
            self.sonde("record", "-o", log := self.fresh_log(), "-p", target.pid, "-d", 0.5)
            self.assertEqual(self.annotate(log, "py::spin")["files"][0]["state"], state)
            self.date_source(5)


class Runtimes(Annotating):
    def assert_hot_line(self, annotation, number):
        lines = [line for file in annotation["files"] for line in file["lines"]]
        self.assertEqual(max(lines, key=lambda line: line["self"])["number"], number)

    def assert_hot_loop(self, annotation, mnemonic):
        """Most of the time is in a loop that has the instruction."""
        code = annotation["code"][0]
        addresses = [each["address"] for each in code["instructions"]]
        loops = [code["instructions"][addresses.index(each["jump_target"]):end + 1] for end, each in enumerate(code["instructions"]) if each["jump_target"] in addresses[:end]]
        weights = [sum(each["self"] for each in loop) for loop in loops if any(re.match(mnemonic, each["text"]) for each in loop)]
        self.assertGreater(max(weights), 0.7 * code["self"])

    @only_on_x86
    def test_compilations_are_never_mixed(self):
        first, second = self.annotate(self.log_of(build("recompiled.c")), "twice")["code"]
        self.assertEqual(first["address"], second["address"])
        self.assertEqual([[each["text"].split()[0] for each in code["instructions"]] for code in (first, second)], [["dec", "jne", "ret"], ["sub", "jne", "ret"]])
        self.assert_near(first["self"] / (first["self"] + second["self"]), 0.75, 0.15)

    def test_script_has_lines_alone(self):
        annotation = self.annotate(self.log_of(sys.executable, PROGRAMS / "hot_path.py", 0.15), "py::middle")
        [line] = [line for line in annotation["files"][0]["lines"] if line["total"] > annotation["total"] / 2]
        self.assertEqual((line["text"], annotation["code"]), ("    return leaf() + 1", []))

    @needs_mono
    def test_mono_with_its_own_collector(self):
        self.mono(f"sample=1000,output={(log := self.fresh_log())}", "--debug", build("HotPath.cs", "-debug"), 0.3)
        annotation = self.annotate(log, "HotPath:Leaf")
        self.assert_hot_line(annotation, line_of("the hot line", PROGRAMS / "HotPath.cs"))
        self.assert_hot_loop(annotation, "i?mul|madd")

    @only_in_matrix
    @needs("java", "javac")
    def test_jvm(self):
        annotation = self.annotate(self.log_of("java", "-cp", build("HotPath.java"), "HotPath", 1.5), "HotPath.leaf")
        self.assert_hot_line(annotation, line_of("the hot line", PROGRAMS / "HotPath.java"))
        self.assert_hot_loop(annotation, "i?mul|madd")

    @needs("java", "javac")
    def test_java_source_under_a_source_root(self):
        source = self.folder / "shop/core/src/main/java/com/shop/HotPath.java"
        source.parent.mkdir(parents=True)
        source.write_text("package com.shop; " + (PROGRAMS / "HotPath.java").read_text())
        self.execute("javac", "-d", "classes", source)
        log = self.log_of("java", "-cp", "classes", "com.shop.HotPath", 0.4)

        def hot_line():
            [file] = self.annotate(log, "HotPath.leaf")["files"]
            return file["path"], file["state"], any("the hot line" in (line["text"] or "") for line in file["lines"])

        self.assertEqual(hot_line(), (str(source.relative_to(self.folder)), "same", True))
        source.write_text("\n" + source.read_text())
        self.assertEqual(hot_line()[1:], ("changed", False))

    @only_in_matrix
    @needs("node")
    def test_node(self):
        for flags in ([], ["--perf-prof"]):
            annotation = self.annotate(self.log_of("node", "--no-turbo-inlining", *flags, PROGRAMS / "hot_path.js", 1), "leaf")
            self.assert_hot_loop(annotation, "xor|eor")
        self.assert_hot_line(annotation, 4)


class GivenCode(KnownLog, Annotating):
    def log_with(self, machine, code):
        log = self.fresh_log()
        subprocess.run([BUILD / "tests/make_code_log", log, str(machine)], input=bytes.fromhex(code), stdout=subprocess.DEVNULL, check=True, timeout=60)
        return log

    def test_each_cpu_on_this_one(self):
        for machine, name, code, texts in (
            (62, "x86-64", "4883c001 75fa e8f50f0000 ffd0 06", ["add $0x1, %rax", "jne 0x401000", "call 0x402000 <far_away>", "call *%rax", ".byte 0x06"]),
            (3, "x86", "8d440001 75fa 40", ["lea 0x1(%eax,%eax,1), %eax", "jne 0x401000", "inc %eax"]),
            (183, "aarch64", "00040091 e1ffff54 fe030094 4100e0f8 200000b4 e0ff1f37 000000b0 41000058 ff0b5fd6 00",
             ["add x0, x0, #1", "b.ne 0x401000", "bl 0x402000 <far_away>", "ldaddal x0, x1, [x2]", "cbz x0, 0x401014", "tbnz w0, #3, 0x401010",
              "adrp x0, 0x402000", "ldr x1, 0x401024", "retaa", ".byte 0x00"]),
        ):
            with self.subTest(name):
                annotation = self.annotate(self.log_with(machine, code), "given")
                first, second, *_ = listed = instructions_of(annotation)
                self.assertEqual(annotation["code"][0]["architecture"], name)
                self.assertEqual((first["self"], first["is_jump_target"], first["line"], first["inlined"]), (3_000_000, True, 3, []))
                self.assertEqual((second["self"], second["jump_target"], second["line"], second["inlined"]), (1_000_000, "0x401000", 4, ["inner"]))
                if "LLVM" in " ".join(annotation["notes"]):
                    self.skipTest("LLVM's library is not installed")
                self.assertEqual([each["text"] for each in listed], texts)
        self.assertIn("newer sonde", self.annotate(self.log_with(243, "13000000 13000000"), "given")["notes"][0])

    def test_text(self):
        log = self.log_with(62, "4883c001 75fa" + "90" * 40)
        text = self.sonde("annotate", log, "given").stdout
        self.assertRegex(text, r"Hottest lines\n +75.0% +given.c:3\n +25.0% +given.c:4\n")
        self.assertRegex(text, r"75.0% +> 401000 +add .*\n +given.c:4\n +inlined inner\n +25.0% +401004 ↑ jne 0x401000 +# given.c:1\n(.* nop\n){4} +... 36 instructions\n")
        self.assertNotIn("\x1b", text)
        self.assertEqual(self.sonde("annotate", "--all", log, "given").stdout.count(" nop\n"), 40)
        coloured = self.on_terminal(SONDE, "annotate", log, "given", width=60)
        self.assertIn("\x1b[31m  75.0%", coloured)
        self.assertLessEqual(max(map(len, re.sub("\x1b.*?m", "", coloured).splitlines())), 60)

    def test_log_without_code(self):
        annotation = self.annotate("lex")
        self.assertEqual([line["number"] for line in annotation["files"][0]["lines"] if line["self"]], [7])
        self.assertEqual(annotation["code"], [])
        self.assertIn("no machine code", annotation["notes"][0])

    def test_mistakes(self):
        for arguments, words in (([], "name a function"), (["profile.sonde"], "name a function"), (["absent"], "no function matches"), (["absent.sonde", "lex"], "absent.sonde")):
            self.assertIn(words, self.sonde("annotate", *arguments, status=2).stderr)


if __name__ == "__main__":
    main()
