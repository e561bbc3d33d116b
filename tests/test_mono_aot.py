"""The AOT profiler, read back by aprofutil and by Mono's compiler."""

import re
import shutil
import signal
import socket
import subprocess

from support import MONO_ENVIRONMENT, Test, build, main, needs, needs_mono, needs_stock_profiler, wait_until


@needs_mono
@needs("aprofutil")
class Aot(Test):
    def run_it(self, options, *arguments, status=3):
        return self.mono(options, build("Covered.cs"), *arguments, module="sonde_aot", status=status)

    def listing(self, name="output.aotprofile"):
        return self.execute("aprofutil", "-a", name).stdout

    def assert_ends_midway(self, name="output.aotprofile"):
        self.assertEqual(re.findall(r"Covered:(Midway|Late)", self.listing(name)), ["Midway"])

    def waiting(self, options):
        process = self.start("mono", f"--profile=sonde_aot:{options}", build("Covered.cs"), "wait", env=MONO_ENVIRONMENT, stdin=subprocess.PIPE)
        self.assertEqual(process.stdout.readline(), "ok\n")
        return process

    @needs_stock_profiler
    def test_has_all_that_stock_has(self):
        # Stock aborts or hangs once it has written.
        stock = self.start("mono", "--profile=aot:output=stock", build("Covered.cs"), env={"MONO_DEBUG": "no-gdb-backtrace"})
        wait_until(lambda: (self.folder / "stock").exists() and (self.folder / "stock").read_bytes().endswith(bytes(5)))
        stock.send_signal(signal.SIGKILL)
        self.assertEqual(self.run_it("output=ours").stdout, "ok\n")
        # Stock drops the outer names of a class that is nested twice.
        expected = set(self.listing("stock").replace(" .Lid/Hinge", " App.Box`1/Lid/Hinge").replace("\t.Lid/Hinge", "\tApp.Box`1/Lid/Hinge").splitlines())
        missing = expected - set(self.listing("ours").splitlines())
        self.assertEqual([line for line in missing if not re.match(r"\s*(Types|Methods):\s*[\d,]+", line)], [])
        self.assertGreater(len(expected), 300)
        added = {}
        for name in ("stock", "ours"):
            shutil.copy(build("Covered.cs"), self.folder)
            added[name] = int(re.search(r"Added (\d+) methods", self.execute("mono", f"--aot=profile={name},profile-only", "Covered.exe").stdout)[1])
        self.assertGreaterEqual(added["ours"], max(added["stock"], 10))
        self.assertEqual(self.execute("mono", "Covered.exe", status=3).stdout, "ok\n")

    def test_however_it_ends(self):
        for how, status in (("domains", 3), ("throw", 1), ("exit", 7), ("native", 8)):
            self.assertIn("written to", self.run_it(f"output={how}.profile", how, status=status).stderr)
            self.assertIn("Covered:Late", self.listing(f"{how}.profile"))
        self.assertEqual(self.listing("domains.profile").count("Covered:InDomain"), 1)

    def test_write_at_method(self):
        self.assertRegex(self.run_it("write-at-method=App.Covered:Midway,verbose").stdout, r"App.Covered:Midway \(\) \d+\nok\n$")
        self.assert_ends_midway()
        self.run_it("write-at-method=Other:Midway")
        self.assertIn("Covered:Late", self.listing())
        self.assertIn("description: Midway", self.run_it("write-at-method=Midway", status=1).stderr)

    def test_duration(self):
        process = self.waiting("duration=2")
        self.assertIn("written to", process.stderr.readline())
        self.finish(process, 3)
        self.assert_ends_midway()

    def test_send_to_method(self):
        receiver = "send-to-method=App.Covered:Receive,send-to-arg"
        self.run_it(f"{receiver}=early,write-at-method=Covered:Midway")
        self.assert_ends_midway("early")
        for how, status in (("", 3), ("throw", 1), ("exit", 7)):
            self.run_it(f"{receiver}=late{how}", how, status=status)
            self.assertIn("Covered:Late", self.listing(f"late{how}"))
        process = self.waiting(f"{receiver}=timed,duration=2")
        wait_until((self.folder / "timed").exists)
        self.finish(process, 3)
        self.assertFalse((self.folder / "output.aotprofile").exists())
        for method, complaint in (("Absent", "Cannot find method"), ("Never", "should have signature")):
            self.assertIn(complaint, self.run_it(f"send-to-method=App.Covered:{method},output={method}").stderr)
            self.assertIn("Covered:Late", self.listing(method))

    def test_port(self):
        process = self.waiting("port=0")
        port = int(process.stderr.readline().split()[-1])
        self.assertIn(f" 0100007F:{port:04X} ", self.folder.joinpath("/proc/net/tcp").read_text())
        for _ in range(2):
            self.assertIn("Covered:Midway", self.execute("aprofutil", "-a", "-p", port).stdout)
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"what\nquit\n")
            self.assertEqual(client.recv(1), b"")
        self.assertIn("'what'", self.finish(process, 3).stderr)
        self.assert_ends_midway()

    def test_options(self):
        self.assertIn("write-at-method", self.run_it("help", status=0).stdout)
        self.assertEqual(self.run_it("duration,port=x,verbos,output=|cat >piped").stderr.count("Could not parse argument"), 3)
        self.assertIn("Covered:Late", self.listing("piped"))
        self.assertIn("no/where", self.run_it("output=no/where", status=1).stderr)


if __name__ == "__main__":
    main()
