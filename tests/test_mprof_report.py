"""sonde-mprof-report beside Mono's own, on logs that Mono wrote and on made-up ones of older versions."""

import gzip
import re
import struct

from support import MPROF_REPORT, SCRATCH, Profile, Test, build, main, needs, needs_stock_profiler


def blocks(report):
    """Each line with the more deeply indented ones under it. Ties have no order, so neither have these."""
    path, found = [], []
    for line in report.splitlines():
        # Mono logs an internal call and its wrapper at one address, and stock gives its hits to either.
        line = re.sub(r"^(\t *\d+ +\d+\.\d\d )\(wrapper managed-to-native\) ", r"\1", line)
        depth = len(line) - len(line.lstrip("\t"))
        is_frame = depth == 2 and path[1:] and path[1].endswith("from:")
        path[depth:] = [""] * (depth - len(path)) + [line]
        if is_frame:
            found[-1] += (line,)
        else:
            found.append(tuple(path))
    return sorted(found)


class Beside(Test):
    def assert_same(self, log, *flags, ignored=None):
        stock, ours = (blocks(self.execute(reader, *flags, log).stdout) for reader in ("mprof-report", MPROF_REPORT))
        if ignored:
            stock, ours = ([block for block in each if not re.search(ignored, block[-1])] for each in (stock, ours))
        self.assertEqual(ours, stock, flags)
        return "\n".join(block[-1] for block in ours)


@needs("mono", "mcs")
@needs_stock_profiler
class MonosLogs(Beside):
    def stock_log(self, options):
        log = SCRATCH / options.replace(",", "-")
        if not log.exists():
            self.execute("mono", f"--profile=log:{options},output={log}", build("KnownCounts.cs"), 1)
        return log

    def full_log(self):
        return self.stock_log("nodefaults,alloc,legacy,jit,heapshot,sample=1000")

    def test_every_section(self):
        sections = "--reports=header,jit,gc,sample,call,metadata,exception,monitor,thread,domain,context,stats"
        for flags in ([], ["--verbose"], ["--traces"], ["--traces", "--maxframes=2"]):
            self.assertIn("Throws: 101", self.assert_same(self.full_log(), sections, *flags))
        self.assertIn("Methods from AOT", self.assert_same(self.full_log(), "--reports=counters"))
        self.assert_same(self.full_log(), "--reports=counters", "--verbose", "--counters-sort=category")
        # Stock prints a counter four times if it has two values in one millisecond.
        self.assertEqual(*(set(blocks(self.execute(reader, "--reports=counters", "--verbose", self.full_log()).stdout))
                           for reader in ("mprof-report", MPROF_REPORT)))

    def test_allocations_and_heapshots(self):
        """Stock pools the classes whose vtables came late, so it reads the log with all definitions moved to its front."""
        stock = self.execute("mprof-report", "--debug", "--reports=jit", self.full_log()).stdout
        events = b"".join(b"\x22\x00\x07" + signed(int(vtable, 16)) + b"\x00" + signed(int(owner, 16))
                          for vtable, owner in re.findall(r"^vtable (\w+) for class (\w+)", stock, re.M))
        data = self.full_log().read_bytes()
        first = data.index(b"\x01LPM")
        (self.folder / "mended").write_bytes(data[:first] + buffer(events, struct.unpack_from("Q", data, first + 8)[0]) + data[first:])
        for flags in (["--verbose"], ["--verbose", "--traces"], ["--verbose", "--alloc-sort=count"]):
            expected = blocks(self.execute("mprof-report", "--reports=alloc,heapshot", *flags, "mended").stdout)
            self.assertEqual(blocks(self.execute(MPROF_REPORT, "--reports=alloc,heapshot", *flags, self.full_log()).stdout), expected)
        self.assertIn("Known.Link", self.assert_same("mended", "--reports=alloc", "--time=0.05-1000"))

    def test_calls(self):
        log = self.stock_log("calls,gchandle")
        for flags in ([], ["--verbose", "--traces"], ["--verbose", "--method-sort=calls"]):
            self.assertIn("Total calls", self.assert_same(log, "--reports=call,gc,exception", *flags))
        for column, order in enumerate(("total", "self", "calls")):
            rows = re.findall(r"^ *(\d+) +(\d+) +(\d+) ", self.execute(MPROF_REPORT, f"--method-sort={order}", log).stdout, re.M)
            self.assertEqual([int(row[column]) for row in rows], sorted((int(row[column]) for row in rows), reverse=True))
        main_thread = re.search(r'Thread: (\w+), name: "Main"', self.execute(MPROF_REPORT, log).stdout)[1]
        self.assertNotIn("MakeSmall", self.assert_same(log, "--reports=call", "--verbose", f"--thread={main_thread}"))

    def test_tracking(self):
        found = self.assert_same(self.full_log(), "--find=T:Known.Mortal", "--traces")
        self.assertIn("referenced from handle", found)
        large = self.assert_same(self.full_log(), "--find=S:9000", "--find=T:Link")
        self.assertIn("referenced from 0x", self.assert_same(self.full_log(), "--track=" + ",".join(set(re.findall(r"Object (\w+) created", large)))))

    def test_gzip_stdin_and_out(self):
        expected = self.execute(MPROF_REPORT, self.full_log()).stdout
        (self.folder / "zipped").write_bytes(gzip.compress(self.full_log().read_bytes()))
        with open(self.folder / "zipped") as stdin:
            self.assertEqual(self.execute(MPROF_REPORT, "--out=text", "-", stdin=stdin).stdout, "")
        self.assertEqual((self.folder / "text").read_text(), expected)
        self.assertIn("allocation at", self.execute(MPROF_REPORT, "--debug", "zipped").stdout)


def unsigned(number):
    return bytes([number & 0x7f | 0x80]) + unsigned(number >> 7) if number >= 0x80 else bytes([number])


def signed(number):
    return bytes([number & 0x7f]) if -0x40 <= number < 0x40 else bytes([number & 0x7f | 0x80]) + signed(number >> 7)


def buffer(events, time=1000, thread=0):
    return b"\x01LPM" + struct.pack("<I5Q", len(events), time, 0, 0, thread, 0) + events


def made_up_log(version, extra=b""):
    """One of each event whose fields depend on the version."""
    def since(first, fields):
        return fields if version >= first else b""

    def until(last, fields):
        return fields if version <= last else b""

    type_id = b"\x21" if version >= 15 else b"\x20"
    events = [
        b"\x22\x01\x02\x10app.exe\0" + since(16, b"\0"), b"\x22\x01\x03\x11" + since(14, b"\x10") + b"app\0",
        b"\x22\x01\x01\x20\x10Thing\0", since(15, b"\x22\x01\x07\x21\x00\x20"), b"\x43\x01\x30\x80\x20\x10Run\0",
        b"\x10\x01" + type_id + b"\x08\x18\x01\x00", b"\x14\x01\x00\x00\x00" + since(14, b"\x08"),
        b"\x18\x01" + bytes([5 + (version == 13)]) + b"\x31\x09stub\0", b"\x17\x01\x80\xc0\x00\x00native\0",
        b"\x27\x01\x80\xc0\x00\x00\x80\x20libnative.so\0",
        *(b"\x07\x01" + until(13, b"\x01") + b"\x01\x01" + address + b"\x00" for address in (b"\x81\x20", b"\x81\x20", b"\x81\xc0\x00")),
        b"\x06\x01", b"\x36\x01\x01" + (b"\x3f\x08" if version >= 15 else b"\x01\x08" + (b"\x01" if version == 13 else b"\x81\x02") + b"\x00"),
        b"\x26\x01\x08" + type_id + b"\x18" + since(16, b"\x01") + b"\x01\x10\x08", b"\x16\x01",
        until(15, b"\x29\x01\x01\x02\x03\x04\x05"),
        b"\x37\x01\x01" + unsigned(0x4000) + b"Page Faults\0\x03\x00\x00\x01", b"\x47\x01\x01\x03\x05\x00", b"\x47\x01\x01\x03\x02\x00",
        since(14, b"\x05\x01\x01\x08\x05\x70\x02\x08"), extra]
    texts = b"".join(struct.pack("<I", len(text) + 1) + text + b"\0" for text in (b"log", b"x86-64", b"linux"))
    return b"\x01ZPM" + struct.pack("<4BQIIIH", 2, 0, version, 8, 10**12, 30, 0, 77, 0) + texts + buffer(b"".join(events), thread=1)


class MadeUpLogs(Beside):
    def report(self, data, *flags, **options):
        (self.folder / "log").write_bytes(data)
        return self.execute(MPROF_REPORT, *flags, "log", **options)

    @needs("mprof-report")
    def test_versions(self):
        for version in range(13, 18):
            with self.subTest(version):
                self.assertEqual(self.report(made_up_log(version)).stderr, "")
                report = self.assert_same("log", "--traces", "--reports=header,jit,sample,alloc,metadata,exception,monitor,heapshot,counters")
                for expected in (r"24 +1 +24 Thing", r"66.67 Run", r"native +in libnative.so", "1 references from: Thing", r"Page Faults +: 7"):
                    self.assertRegex(report, expected)

    @needs("mprof-report")
    def test_code_that_a_method_shares_with_its_wrapper(self):
        wrapper = "(wrapper managed-to-native) Run"
        # Stock's choice goes by which of the two has the lower pointer.
        for pointer in (0x10, 0x50):
            report = self.report(made_up_log(17, b"\x43\x01" + signed(pointer - 0x30) + b"\x80\x20\x10" + wrapper.encode() + b"\0"))
            self.assertIn(f"66.67 {wrapper}\n", report.stdout)
            self.assertEqual(Profile(self, "log").count(wrapper[1:]), 2)
            self.assert_same("log", "--reports=sample")

    def test_defects_of_stock_are_corrected(self):
        self.assertIn("Lock contentions: 1", self.report(made_up_log(13, b"\x15\x01\x08\x25\x01\x08")).stdout)
        report = self.report(made_up_log(17, b"\x42\x01\x02\x10app.exe\0\x04\x01\x08"
                                         + b"\x47\x01\x01\x03" + signed(1 << 40) + b"\x00"
                                         + b"\x37\x01\x01" + unsigned(0x4000) + b"User Time\0\x06\x00\x00\x02\x47\x01\x02\x06\x01\x1b[2J\0\x00")).stdout
        for expected in ("Throws: 1", f": {(1 << 40) + 7}", r"User Time +: \?\[2J"):
            self.assertRegex(report, expected)
        self.assertNotRegex(self.report(made_up_log(17), "--thread=2").stdout, "Allocation summary|Statistical")

    def test_damage_is_reported(self):
        for extra in (b"\x66\x01", b"\x26\x01\x08\x21\x00\x01\x7f", b"\x0f"):
            result = self.report(made_up_log(17, extra), "--traces")
            self.assertIn("damaged", result.stderr)
            self.assertIn("Thing", result.stdout)

    def test_exit_statuses(self):
        self.assertIn("Usage", self.execute(MPROF_REPORT, status=2).stdout)
        self.assertIn("Usage", self.execute(MPROF_REPORT, "--help").stdout)
        self.assertEqual(self.execute(MPROF_REPORT, "absent", status=1).stdout, "Cannot open file: absent\n")
        self.assertIn("Not a log profiler data file", self.report(made_up_log(18), status=1).stdout)
        for name in ("no/such/file", "log"):
            self.assertIn("Cannot open output file", self.report(made_up_log(17), f"--out={name}", status=1).stdout)
        for flag in ("--reports=alloc,nothing", "--time=2", "--time=2-1", "--method-sort=name", "--find=X:1", "--track=x", "--maxframes=", "--trace"):
            self.assertIn(flag, self.report(made_up_log(17), flag, status=1).stderr)


if __name__ == "__main__":
    main()
