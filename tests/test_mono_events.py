"""The events of Mono's log profiler, against known counts and against Mono's own module."""

import json
import re
import socket
import subprocess

from support import (LOG_LIBRARY, MONO_ENVIRONMENT, MPROF_REPORT, Profile, Test, build, main, needs_mono, needs_root,
                     needs_stock_profiler, printed_numbers, variants, wait_until)

ALWAYS = {"AppDomainLoad", "AppDomainName", "AssemblyLoad", "ClassLoad", "ContextLoad", "ContextUnload", "HeapRootRegister",
          "HeapRootUnregister", "ImageLoad", "Jit", "SynchronizationPoint", "ThreadEnd", "ThreadName", "ThreadStart", "VTableLoad",
          "CounterDescriptions", "CounterSamples"}


class Events(Test):
    def log_of(self, options, *command, suffix=".mlpd", **run_options):
        log = self.fresh_log(suffix)
        self.result = self.mono(f"{options},output={log}", *command, **run_options)
        return log

    def sums(self, log):
        report = json.loads(self.sonde("report", log, "--json", "--sections", "all").stdout)
        self.assertTrue(report["quality"]["is_complete"])
        return report["runtime"]

    def counters(self, log):
        return {(each["section"], each["name"]): each for each in self.sums(log)["counters"]}

    def checked(self, log):
        """The counts by type of event of a log that keeps every rule of order."""
        counts = printed_numbers(self.execute("mono", build("CheckOrder.cs", f"-r:{LOG_LIBRARY}"), log).stdout)
        self.assertEqual([name for name in counts if name.startswith("broken")], [], counts)
        return counts


def known_rows(report):
    """What mprof-report says of KnownCounts.cs, without times and addresses."""
    return {
        "allocations": sorted(re.findall(r"^ +(\d+) +(\d+) +\d+ (Known\.\S+)$", report, re.M)),
        "calls": sorted(re.findall(r"^ *\d+ +\d+ +(\d+) (Known\.Counts:.*)$", report, re.M)),
        "heap": [sorted(re.findall(r"^\t +(\d+) +(\d+) +\d+ (Known\.Link\S*)", shot, re.M)) for shot in report.split("Heap shot ")[2:]],
        "others": re.findall(r"^\t(Throws: .*|Executed (?:catch|filter) .*|Lock [caf].*|GC handles weaktrack: created: \d+|Gen1 collections: \d+)", report, re.M),
    }

    @needs_root
    def test_commands_come_only_from_its_own_user(self):
        process, [address] = self.serve("port=0")
        # Each client closes its socket as soon as it has sent.
        client = ["timeout", 1.5, "bash", "-c", f"echo $0 >/dev/tcp/127.0.0.1/{int(address[9:], 16)}"]
        self.execute(*client, "foreign", ordinary=True, status=None)
        self.execute(*client, "own")
        self.execute(*client, "heapshot")
        print(1, file=process.stdin, flush=True)
        self.assertEqual(process.stdout.readline(), "collected\n")
        stderr = self.finish(process).stderr
        self.assertRegex(stderr, "(?s)refusing a client.*the command 'own'")
        self.assertNotIn("foreign", stderr)


@needs_mono
@needs_stock_profiler
class BesideMono(Events):
    def compare(self, options):
        self.execute("mono", f"--profile=log:{options},output=stock.mlpd", build("KnownCounts.cs"), 1)
        # Ours resolves the classes whose vtables Mono's module logs too late.
        expected = known_rows(self.execute(MPROF_REPORT, "--verbose", "stock.mlpd").stdout)
        for reader, suffix in (("mprof-report", ".mlpd"), (MPROF_REPORT, ".sonde")):
            log = self.log_of(options, build("KnownCounts.cs"), 1, suffix=suffix)
            report = self.execute(reader, "--verbose", log).stdout
            self.assertEqual(known_rows(report), expected)
            self.assertNotRegex(report, r"unresolved class|unknown method|unmatched leave|\[unknown\]")
        return expected

    def test_allocations_throws_contentions_and_heap(self):
        rows = self.compare("alloc,legacy,heapshot")
        self.assertIn(("720000", "30000", "Known.Small"), rows["allocations"])
        self.assertIn(("96000", "3000", "Known.Link"), rows["heap"][2])
        self.assertIn("Lock contentions: 5", rows["others"])

    def test_calls(self):
        rows = self.compare("calls")
        self.assertIn(("1973", "Known.Counts:Fibonacci (int)"), rows["calls"])
        self.assertIn(("70", "Known.Counts:Stumble ()"), rows["calls"])
        self.assertIn("-O=-aot", self.result.stderr)

    def test_callspec_and_calldepth(self):
        rows = self.compare("calls,callspec='N:Known,-M:Known.Counts:MakeSmall',calldepth=3")
        self.assertIn(("7", "Known.Counts:Fibonacci (int)"), rows["calls"])
        self.assertNotIn("MakeSmall", str(rows["calls"]))
        self.assertEqual(self.result.stderr, "")


@needs_mono
@needs_stock_profiler
class Order(Events):
    def test_each_switch_logs_its_own_events(self):
        def kinds(options):
            counts = self.checked(self.log_of(options, build("KnownCounts.cs"), 1))
            return {name.removesuffix("Event") for name in counts if name.endswith("Event")} - ALWAYS

        collection, thrown = {"GC", "GCResize"}, {"Throw", "ExceptionClause"}
        for options, expected in {
            "nodefaults": set(), "debug": thrown, "noexception,monitor": {"Monitor", "UnmanagedSymbol"},
            "nodefaults,jit,gcmove": {"JitHelper", "GCMove"},
            "nodefaults,alloc": collection | {"Allocation", "GCMove"}, "alloc,nogc,nogcalloc": thrown | {"GCMove", "HeapRoots"},
            "nodefaults,gcroot,gchandle": {"GCHandleCreation", "GCHandleDeletion"},
            "nodefaults,finalization": {"GCFinalizeBegin", "GCFinalizeEnd", "GCFinalizeObjectBegin", "GCFinalizeObjectEnd"},
            "nodefaults,heapshot": collection | {"HeapBegin", "HeapEnd", "HeapObject", "HeapRoots"},
        }.items():
            self.assertEqual(kinds(options), expected, options)

    def test_many_threads_and_concurrent_collections(self):
        for options, parameters in variants([("alloc,legacy,sample-real=1000", "major=marksweep-conc")], [("alloc,calls,heapshot,sample=1000", "minor=simple-par")]):
            log = self.log_of(options, build("Turmoil.cs"), "crowd", env={"MONO_GC_PARAMS": f"{parameters},nursery-size=1m"})
            counts = self.checked(log)
            self.assertGreater(counts["AllocationEvent"], 320000)
            self.assertGreater(counts["GCMoveEvent"], 100)
            self.assertGreater(self.sums(log)["gc"]["major"]["count"], 2)
            self.assertNotIn("unresolved", self.execute("mprof-report", "--traces", log).stdout)

    def test_tail_calls_and_exceptions_keep_calls_balanced(self):
        log = self.log_of("calls", build("Turmoil.cs"), "tail")
        counts = self.checked(log)
        self.assertEqual(counts["EnterEvent"], counts["LeaveEvent"] + counts["ExceptionalLeaveEvent"])
        report = self.execute("mprof-report", "--verbose", "--traces", "--maxframes=1", log).stdout
        self.assertRegex(report, r" 40 Emitted:Jump")
        self.assertRegex(report, r" 40 Turmoil:Landing \(int\)\n\t40 calls from:\n\t\t(?!Emitted)")

    def test_precompiled_code_can_log_its_calls(self):
        program = build("KnownCounts.cs", "-define:PRECOMPILED")
        self.mono("calls", "--aot", program)
        self.assertEqual(list(self.folder.iterdir()), [])
        calls = self.sums(self.log_of("calls", program, 1))["call"]
        self.assertEqual([each["calls"] for each in calls if "Fibonacci" in each["name"]], [1973])


@needs_mono
class Stacks(Events):
    def test_each_event_can_be_the_weight(self):
        for suffix in (".mlpd", ".sonde"):
            log = self.log_of("alloc,monitor,sample", build("KnownCounts.cs"), 2, suffix=suffix)
            for event, path, expected in (("alloc", ["ThreadStart", "Allocate"], 2 * (30000 * 24 + 2000 * 80)), ("objects", ["Allocate"], 64000),
                                          ("exception", ["Main", "Throw", "PassThrough", "Stumble"], 70), ("exception", ["Main", "Throw"], 100)):
                profile = Profile(self, log, "--event", event)
                self.assertEqual(profile.count(*path), expected)
                self.assertEqual(profile.whole_share(), 1)
            self.assertEqual(Profile(self, log, "--event", "alloc", "--thread", "allocator").count("Main"), 0)
            self.assertGreater(Profile(self, log, "--event", "lock").count("WaitForGate"), 5 * 20e6)
            self.assertRegex(self.sonde("report", log, "--event", "alloc", "--tree").stdout, r"1\.76 MB .* Known.Counts:Allocate")
            for name in ("a.html", "a.svg", "a.pb.gz", "a.json", "a.speedscope.json", "a.mlpd"):
                self.sonde("export", log, "--event", "alloc", "-o", name)
        self.assertIn("sonde:alloc", self.sonde("report", self.log_of("gc", build("KnownCounts.cs"), 1), "--event", "alloc", status=2).stderr)

    def test_with_calls_the_stacks_come_from_those(self):
        log = self.log_of("alloc,calls", build("KnownCounts.cs"), 1, suffix=".sonde")
        self.assertEqual(Profile(self, log, "--event", "objects").count("Allocate", "MakeLarge"), 2000)

    def test_under_the_interpreter(self):
        log = self.log_of("alloc", "--interp", build("KnownCounts.cs"), 1, suffix=".sonde")
        self.assertEqual(Profile(self, log, "--event", "exception").count("Throw", "PassThrough", "Stumble"), 70)

    def test_pool_threads_unloaded_domains_and_deep_stacks(self):
        for frames, whole in ((32, 0), (500, 10)):
            log = self.log_of(f"alloc,maxframes={frames}", build("Turmoil.cs"), "places", suffix=".sonde")
            profile = Profile(self, log, "--event", "objects")
            self.assertEqual(profile.count("PerformWaitCallback", "MakeOnPool"), 20000)
            self.assertEqual(sum(count for stack, count in profile.stacks if stack[-1].startswith("Turmoil:MakeInDomain")), 500)
            self.assertEqual(profile.count("[incomplete]"), 0)
            self.assertEqual(profile.count("Main", *["Descend"] * 101), whole)
            self.assertEqual(profile.count("[truncated]", *["Descend"] * 32), 10 - whole)
            objects = {name: sum(each["objects"] for each in self.sums(log)["alloc"] if each["class"] == f"Turmoil.{name}") for name in ("OnPool", "InDomain")}
            self.assertEqual(objects, {"OnPool": 20000, "InDomain": 500})


@needs_mono
class Heapshots(Events):
    def count(self, options, collections, pause=0):
        """The program ends in an unhandled exception, after which the log has to be whole."""
        return len(self.sums(self.log_of(options, build("Turmoil.cs"), "collections", collections, pause, status=1))["heapshot"])

    def test_modes(self):
        self.assertEqual(self.count("heapshot", 7), 7)
        self.assertEqual(self.count("heapshot=3gc", 7), 3)
        self.assertEqual(self.count("heapshot=600000ms", 7), 1)
        self.assertEqual(self.count("heapshot=10ms", 4, 30), 4)
        self.assertEqual(self.count("heapshot=ondemand", 7), 0)
        self.assertEqual(len(self.sums(self.log_of("heapshot-on-shutdown", build("KnownCounts.cs"), 1))["heapshot"]), 1)

    def test_growth_and_what_holds_it(self):
        log = self.log_of("heapshot", build("KnownCounts.cs"), 1, suffix=".sonde")
        grown = {each["class"]: each for each in self.sums(log)["heapshot"][2]["classes"]}
        self.assertEqual(grown["System.Byte[]"]["more_objects"], 1000)
        self.assertEqual(grown["System.Byte[]"]["held_by"],
                         ["Known.Link", "Known.Link[]", "System.Collections.Generic.List<Known.Link>", "a static field of Known.Cache"])
        self.assertRegex(self.sonde("report", log).stdout, r"\+1,000  Known.Link\n +held by Known.Link\[\] < .* < a static field of Known.Cache")


@needs_mono
class Server(Events):
    def serve(self, options):
        """A program that waits, and the addresses on which it listens."""
        process = self.start("mono", f"--profile=sonde:{options}", build("Turmoil.cs"), "serve", env=MONO_ENVIRONMENT, stdin=subprocess.PIPE)
        self.assertEqual(process.stdout.readline(), "ready\n")
        links = [link.readlink().name for link in self.folder.joinpath(f"/proc/{process.pid}/task").glob("*/fd/*")]
        rows = [line.split() for table in ("tcp", "tcp6") for line in self.folder.joinpath(f"/proc/{process.pid}/net/{table}").read_text().splitlines()]
        return process, [row[1] for row in rows if f"socket:[{row[9]}]" in links]

    def test_listens_only_when_asked(self):
        self.assertEqual(self.serve("heapshot,sample")[1], [])

    def test_commands(self):
        for options in ("heapshot=ondemand", "port=0"):
            process, [address] = self.serve(options)
            self.assertEqual(address[:8], "0100007F")
            port = int(address[9:], 16)
            self.assertIn(f"listening on: {port}\n", self.execute(MPROF_REPORT, "output.mlpd").stdout)
            self.assertIn(f"port {port}", self.mono(f"port={port},output=other", build("KnownCounts.cs"), 1, status=1).stderr)
            with socket.create_connection(("127.0.0.1", port)) as idle, socket.create_connection(("127.0.0.1", port)) as client:
                idle.sendall(b"heap")
                for count, command in enumerate((b"heapshot\n", b"\x1b[2Jnonsense" + b"x" * 100000 + b"\nheapshot\r\n"), 1):
                    client.sendall(command)
                    print(count, file=process.stdin, flush=True)
                    self.assertEqual(process.stdout.readline(), "collected\n")
                self.assertIn("ignoring the command '?[2Jnonsense", self.finish(process).stderr)
            self.assertEqual(len(self.sums("output.mlpd")["heapshot"]), 2)


@needs_mono
@needs_stock_profiler
class InternalCalls(Events):
    def test_program_steers_its_own_log(self):
        for suffix in (".mlpd", ".sonde"):
            log = self.log_of("nodefaults", build("Steering.cs", f"-r:{LOG_LIBRARY}"), suffix=suffix)
            initial = printed_numbers(self.result.stdout)
            self.assertEqual(len(initial), 15)
            self.assertEqual({name: value for name, value in initial.items() if value}, {"StackTraceFrames": 32, "CallDepth": 100})
            sums = self.sums(log)
            self.assertEqual([(each["class"], each["objects"]) for each in sums["alloc"] if "ogged" in each["class"]], [("Steering.Logged", 12)])
            self.assertIn((["[truncated]", "Steering:Main ()"], 12), Profile(self, log, "--event", "objects").stacks)
            self.assertEqual(len(sums["heapshot"]), 3)
            profile = Profile(self, log)
            self.assert_near(profile.count("Sampled"), 400, 100)
            self.assertGreater(profile.count("Asleep"), 350)
            self.assertEqual(profile.count("NotSampled"), 0)


class Counters(Events):
    @needs_mono
    def test_categories(self):
        log = self.log_of("counter,alloc,monitor", build("KnownCounts.cs"), 2)
        counters, sums = self.counters(log), self.sums(log)
        self.assertLessEqual({"Processor", "Process", "Mono Memory", "Network Interface (lo)", "Mono Threadpool", "ASP.NET", "Mono JIT", "Mono GC",
                              *(f".NET CLR {name}" for name in "JIT Exceptions Memory Loading LocksAndThreads Remoting Interop Security".split())},
                             {section for section, _ in counters})
        for key, expected in {(".NET CLR Exceptions", "# of Exceps Thrown"): sums["exception"]["thrown"], (".NET CLR Memory", "# Gen 1 Collections"): 4,
                              (".NET CLR LocksAndThreads", "Total # of Contentions"): 5, (".NET CLR Loading", "Total Assemblies"): 2,
                              (".NET CLR LocksAndThreads", "Queue Length Peak"): 1, (".NET CLR Loading", "Total Appdomains"): 1,
                              (".NET CLR Security", "Total Runtime Checks"): None,
                              (".NET CLR LocksAndThreads", "# of total recognized threads"): 9,
                              ("Mono Memory", "Allocated Objects"): sum(each["objects"] for each in sums["alloc"])}.items():
            self.assertEqual(counters[key]["last"], expected, key)
        self.assertRegex(self.sonde("report", log, "--sections", "counters").stdout, r"unavailable +\.NET CLR Security: Total Runtime Checks")
        for environment in ({}, {"MONO_DISABLE_SHARED_AREA": "1"}):
            pool = self.counters(self.log_of("counter", build("Turmoil.cs"), "places", env=environment))
            self.assertEqual((pool["Mono Threadpool", "Work Items Added"]["last"], pool["Mono Memory", "Allocated Objects"]["last"]), (4, None))
        self.assertEqual(self.counters(self.log_of("nocounter", build("KnownCounts.cs"), 1)), {})

    def test_record_logs_them_for_any_program(self):
        program = "import time; kept = b'x' * 200000000; end = time.process_time() + 0.6\nwhile time.process_time() < end: pass"
        for suffix in (".mlpd", ".sonde"):
            counters = self.counters(self.record("python3", "-c", program, options=["--counters"], suffix=suffix).log)
            self.assert_near(counters["Process", "Working Set"]["highest"], 215e6, 15e6)
            self.assertEqual(counters["Process", "Thread Count"]["last"], 1)
            self.assertGreater(counters["Process", "% Processor Time"]["highest"], 20)
            self.assertGreater(counters["Processor", "% Processor Time"]["highest"], 0)
            self.assertIsNotNone(counters["Network Interface (lo)", "Bytes Total/sec"]["last"])


@needs_mono
class Report(Events):
    def test_report_option(self):
        for options, name in (("", None), (",zip,output=it's", "it's"), (",output=|cat >piped", "piped")):
            result = self.mono("alloc,report" + options.replace("'", "\\'"), build("KnownCounts.cs"), 1)
            self.assertRegex((self.folder / name).read_text() if name else result.stdout, r" 30000 +24 Known.Small")
        self.assertFalse((self.folder / "output.mlpd").exists())

    def test_bad_callspec_is_named(self):
        self.log_of("calls,callspec=M:*(", build("KnownCounts.cs"), 1)
        self.assertIn("callspec 'M:*('", self.result.stderr)

    def test_output_that_stands_still_does_not_stop_the_program(self):
        process = self.start("mono", "--profile=sonde:alloc,output=|sleep 100", build("Turmoil.cs"), "crowd", env=MONO_ENVIRONMENT)
        tasks = self.folder.joinpath(f"/proc/{process.pid}/task")
        wait_until(lambda: len(list(tasks.iterdir())) > 8)
        wait_until(lambda: len(list(tasks.iterdir())) < 5)


if __name__ == "__main__":
    main()
