"""HotSpot, read from outside: what its threads wait on and for whom, and its stacks without frame pointers."""

import json
import re
import subprocess
import unittest

from support import IS_X86, SONDE, Profile, Test, build, main, needs, variants

needs_frames = unittest.skipUnless(IS_X86, "Java frames are read from outside only on x86-64")


def java_version():
    said = subprocess.run(["java", "-version"], stderr=subprocess.PIPE, text=True, check=True).stderr
    return int(re.search(r'version "(?:1\.)?(\d+)', said)[1])


@needs("java", "javac")
class Java(Test):
    def java(self, program, *words, flags=()):
        return ["java", *flags, "-cp", build(f"{program}.java"), program, *words]

    def attach(self, command, seconds, options=("--wall",), ordinary=False):
        self.need_perf_as(ordinary)
        process = self.start(*command, ordinary=ordinary)
        self.assertIn("ready\n", process.stdout)
        log = self.fresh_log()
        self.execute(SONDE, "record", "-o", log, *options, "-p", process.pid, "-d", seconds, ordinary=ordinary)
        self.assertIsNone(process.poll())
        self.kill(process)
        return log

    def attach_to(self, scene, seconds, flags=(), ordinary=False):
        return self.attach(self.java("JavaWaits", scene, flags=flags), seconds, ordinary=ordinary)

    def launch(self, scene, seconds, **options):
        return self.record(*self.java("JavaWaits", scene, seconds), options=["--wall"], **options).log

    def report(self, log, *options):
        return json.loads(self.sonde("report", "--json", "--waits", "--all", *options, log).stdout)

    def waits(self, log, thread):
        return self.report(log, "--sleepers", "--thread", thread)["waits"]

    def assert_mostly_for(self, waits, thread, least=0.9):
        causes = [cause for wait in waits for cause in wait["causes"]]
        self.assertTrue(causes)
        for_thread = sum(cause["time"] for cause in causes if cause.get("thread") == thread)
        self.assertGreater(for_thread, least * sum(wait["time"] for wait in waits), causes)


class Monitors(Java):
    def check_contended(self, log, *options):
        waits = self.report(log, *options)["waits"]
        self.assertEqual(waits[0]["object"], "monitor JavaWaits$Ledger#1")
        self.assert_mostly_for(waits[:1], "the auditor of the ledger")
        housekeeping = [wait for wait in waits if not wait["is_lock"] and re.search("pool-|Finalizer|Reference H|Signal Disp", wait["who"])]
        self.assertGreaterEqual(len(housekeeping), 3)
        self.assertEqual([wait["who"] for wait in housekeeping if not wait["idle"]], [])
        blame = Profile(self, log, "--blame", *options)
        waited = blame.count("JavaWaits.enter", "[waiting for]")
        self.assertGreater(blame.count("JavaWaits.enter", "[waiting for]", "JavaWaits.audit"), 0.9 * waited)
        self.assertLess(blame.count("JavaWaits.enter", "[waiting for]", "JavaWaits.standBy"), 0.02 * waited)
        self.assertGreater(blame.count("JavaWaits.standBy"), 0.1 * waited)

    @needs_frames
    def test_contended_when_attached(self):
        self.check_contended(self.attach_to("contended", 1.5, ordinary=True))

    def test_contended_when_started_without_perf(self):
        self.check_contended(self.launch("contended", 1.5, ordinary=True, without_perf=True))

    def check_held(self, log):
        waits = {wait.get("thread"): wait for wait in reversed(self.report(log, "--sleepers")["waits"])}
        self.assertEqual({waits[f"waiter-{i}"]["object"] for i in range(2)}, {f"monitor JavaWaits$Ledger#{i}" for i in (1, 2)})
        self.assertEqual(waits["waiter-2"]["object"], "monitor JavaWaits.class")
        self.assertEqual(waits["waiter-3"]["object"], "mutex java.util.concurrent.locks.ReentrantLock$NonfairSync#1")
        self.assertEqual(waits["reader"]["object"], "condition variable JavaWaits$Mailbox#1")
        self.assertEqual(waits["joiner"]["kind"], "thread")
        for waiter, holder in (*((f"waiter-{i}", f"holder-{i}") for i in range(3)), ("waiter-3", "hölder-三"), ("joiner", "hölder-三")):
            self.assert_mostly_for([waits[waiter]], holder, 0.5)

    @needs_frames
    def test_each_kind_of_owner_and_of_reference(self):
        version = java_version()
        # The other way to lock than the version's own, and objects laid out otherwise.
        other = ["-XX:-UseCompressedOops", "-XX:+UseSerialGC"]
        other += ["-XX:+UnlockExperimentalVMOptions", f"-XX:LockingMode={2 if version < 23 else 1}"] * (21 <= version <= 25)
        for flags in ([], other, *[["-XX:+UseCompactObjectHeaders"]] * (version >= 25)):
            with self.subTest(flags):
                self.check_held(self.attach_to("held", 0.4, flags))

    def test_notified_thread_waits_for_the_monitor(self):
        waits = self.waits(self.attach_to("notified", 1), "reader")
        total = sum(wait["time"] for wait in waits)
        for kind in ("monitor", "condition variable"):
            of_kind = [wait for wait in waits if wait["object"] == f"{kind} JavaWaits$Mailbox#1"]
            self.assert_near(sum(wait["time"] for wait in of_kind) / total, 0.5, 0.25, kind)
        self.assert_mostly_for([wait for wait in waits if wait["kind"] == "monitor"], "writer")

    def check_deadlock(self, log):
        self.assertRegex(self.sonde("report", log).stdout, r"\ADeadlock: 2 threads")
        [threads] = self.report(log)["deadlocks"]
        self.assertEqual({(thread["thread"], thread["name"], thread["waits_for"].split()[0]) for thread in threads},
                         {("forth", "JavaWaits$Mailbox#1", "back"), ("back", "JavaWaits$Ledger#1", "forth")})
        for thread in threads:
            self.assertRegex(";".join(thread["stack"]), r"start_thread;.*;call_stub;java.lang.Thread.run\(\);.*;JavaWaits.transfer\([^;]*;JavaWaits.enter\(")

    @needs_frames
    def test_deadlock_when_attached(self):
        self.check_deadlock(self.attach_to("deadlock", 0.5, ["-Xbatch"], ordinary=True))

    def test_deadlock_when_started(self):
        self.check_deadlock(self.launch("deadlock", 0.5))


class Safepoints(Java):
    def waits_mostly_on(self, log, thread, kind):
        waits = self.waits(log, thread)
        of_kind = [wait for wait in waits if wait["kind"] == kind]
        self.assertGreater(sum(wait["time"] for wait in of_kind), 0.6 * sum(wait["time"] for wait in waits if wait["is_lock"]), waits)
        return of_kind

    def test_collections_stop_threads_and_move_monitors(self):
        log = self.attach_to("collecting", 1.5, ["-XX:+UseSerialGC"])
        for thread in ("bystander", "collector"):
            self.assert_mostly_for(self.waits_mostly_on(log, thread, "gc_pause"), "VM Thread")
        names = [{wait["name"] for wait in self.waits(log, f"pair-{i}") if wait["kind"] == "monitor"} - {""} for i in range(2)]
        self.assertCountEqual(names, [{"JavaWaits$Ledger#1"}, {"JavaWaits$Ledger#2"}])

    def test_other_operations_are_no_collections(self):
        self.assert_mostly_for(self.waits_mostly_on(self.attach_to("dumping", 0.7, ["-Xmn256m"]), "bystander", "safepoint"), "VM Thread")


@needs_frames
class Frames(Java):
    def profile(self, scene, seconds, *flags):
        return Profile(self, self.attach(self.java("JavaCalls", scene, flags=flags), seconds, options=()))

    def test_no_frame_is_skipped(self):
        path = ["main", "brief", "first", "second", "third", "applyAsLong"]
        interpreted = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,JavaCalls::first", "-XX:TieredStopAtLevel=1"]
        for flags, least_whole in (([], 0.95), (["-XX:-Inline"], 0.95), (["-XX:-Inline", *interpreted], 0.7)):
            with self.subTest(flags):
                profile = self.profile("brief", 0.5, *flags)
                whole = 0
                for frames, count in profile.stacks:
                    if "JavaMain" in frames:
                        own = [re.split(r"[.(]", frame)[1] for frame in frames if frame.startswith("JavaCalls") and "." in frame]
                        self.assertEqual(own, path[:max(len(own), 2)], frames)
                        whole += count
                self.assertGreater(whole, least_whole * (whole + profile.count("[incomplete]")))
                self.assertGreater(profile.count(*(f"JavaCalls.{name}" for name in path[:-1])), 0.1 * whole)

    def check_transitions(self, flags, *words):
        for options in ([], ["--no-runtime-hooks"]):
            with self.subTest(flags=flags, options=options):
                profile = self.record(*self.java("JavaTransitions", 0.6, *words, flags=["-XX:-Inline", *flags]), options=options)
                self.assertNotIn("PreserveFramePointer", profile.stderr)
                whole = 0
                for frames, count in profile.stacks:
                    steps = re.findall(r"JavaTransitions.step(\d)", ";".join(frames))
                    if steps and "start_thread" in frames:
                        whole += count * ("012345".startswith("".join(steps)))
                self.assertGreater(whole, 0.85 * sum(count for frames, count in profile.stacks if ".step" in ";".join(frames)), profile.stacks)
                self.assertGreater(profile.count("step0", "step5"), 0.2 * whole)

    def test_between_compiled_and_interpreted_code(self):
        mixed = ["-XX:CompileCommand=quiet", *(f"-XX:CompileCommand=exclude,JavaTransitions::step{number}" for number in (2, 4))]
        for flags in variants([mixed], [[], ["-XX:TieredStopAtLevel=1"]]):
            self.check_transitions(flags)

    def test_virtual_thread_that_has_yielded(self):
        if java_version() < 21:
            self.skipTest("virtual threads need JDK 21")
        self.check_transitions([], "virtual")

    def test_loops_of_inlined_methods(self):
        quiet = ["-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,JavaLoops::round", "-XX:CompileCommand=inline,JavaLoops::in*"]
        # The serial collector has no polls in counted loops.
        for flags in variants([["-XX:-TieredCompilation", "-XX:+UseG1GC"], ["-XX:-TieredCompilation", "-XX:+UseSerialGC"]], [["-XX:TieredStopAtLevel=1"]]):
            with self.subTest(flags):
                profile = Profile(self, self.attach(self.java("JavaLoops", flags=quiet + flags), 0.5, options=()))
                total = profile.count("JavaLoops.round")
                self.assertGreater(total, 50)
                shares = {"inLight": 0.2, "inHeavy": 0.4, "inSpin": 0.6, "inBrief": 0}
                for name, share in shares.items():
                    self.assert_near(profile.count("JavaLoops.round", f"JavaLoops.{name}") / total, share, 0.13, (name, profile.stacks))

    def test_replaced_code_does_not_keep_its_name(self):
        # JDK 17 would take its time to free compiled code.
        compiled = ["-Xbatch", "-XX:-Inline", "-XX:TieredStopAtLevel=1", *["-XX:SweeperThreshold=0.00001"] * (java_version() == 17)]
        for flags in (["-Xint"], compiled):
            with self.subTest(flags):
                profile = self.profile("replaced", 0.8, "-XX:+UseSerialGC", *flags)
                for kind in (1, 2, 3):
                    called = {frame.split("_")[0] for frames, _ in profile.stacks if f"JavaCalls.use{kind}(" in ";".join(frames)
                              for frame in frames if ".applyAsLong(" in frame}
                    self.assertEqual(called, {f"JavaCalls$Kind{kind}"})


if __name__ == "__main__":
    main()
