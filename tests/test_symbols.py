"""Inlined functions, lines, and the places where debug information is kept."""

import http.server
import os
import re
import shutil
import signal
import threading

from support import BUILD, SONDE, Profile, Test, build, main, needs

INLINED = ("main", "hidden_worker", "shapes::Grid::step", "shapes::Grid::scramble")


def frames_in(text):
    """For each address, its functions and lines, innermost first. The outermost name comes from a symbol, in either tool."""
    frames = {}
    for address, body in re.findall(r"^(0x\w{16})\n((?:(?!0x).*\n)*)", text, re.M):
        lines = body.splitlines()
        names = [re.sub(r" inlined at .*", "", name) for name in lines[:-2:2]]
        frames[address] = names, [os.path.normpath(re.match(r".*?:\d+", line)[0]) for line in lines[1::2]]
    return frames


class Symbols(Test):
    def split(self, *flags):
        """Leaves `program` stripped, and its debug information in `kept.debug`."""
        program = shutil.copy(build("inlined.cc", *flags), self.folder / "program")
        self.execute("objcopy", "--only-keep-debug", "--compress-debug-sections", program, "kept.debug")
        self.execute("strip", program)
        return program

    def assert_inlined(self, profile):
        self.assertGreater(profile.share(*INLINED), 0.2, profile.report)
        self.assertNotIn("functions of program without symbols", profile.report)

    def assert_nameless(self, profile):
        self.assertEqual(profile.count("hidden_worker"), 0)
        self.assertGreater(profile.number("#% is in functions of program without symbols"), 90, profile.report)


class InFile(Symbols):
    @needs("eu-addr2line")
    def test_agrees_with_addr2line(self):
        for flags in (("-gdwarf-5",), ("-gdwarf-4", "-gz", "-no-pie"), ("-O3",)):
            program = build("inlined.cc", *flags)
            profile = self.record(program)
            ours = frames_in(self.execute(BUILD / "tests/list_frames", profile.log, program).stdout)
            ours = {address: frames for address, frames in ours.items() if frames[1]}
            theirs = frames_in(self.execute("eu-addr2line", "-a", "-i", "-f", "-C", "-A", "-e", program, *ours).stdout)
            self.assertGreater(len(ours), 20)
            differing = [address for address in ours if ours[address][1] != theirs[address][1]]
            self.assertLess(len(differing), len(ours) / 5)
            # Where GCC gives two inlined calls the same address, the two addr2lines take different ones.
            by_binutils = frames_in(self.execute("addr2line", "-a", "-i", "-f", "-C", "-e", program, *differing).stdout)
            for address, (names, lines) in ours.items():
                their_names, their_lines = by_binutils.get(address, theirs[address])
                self.assertEqual(lines, their_lines, address)
                # sonde leaves out a template's return type, and adds a scope that is missing.
                self.assertTrue(all(their.endswith(our) or our.endswith(f'::{their}') for our, their in zip(names, their_names, strict=True)), (names, their_names))

    def test_log_carries_it_all(self):
        program = shutil.copy(build("inlined.cc"), self.folder / "program")
        logs = [self.record(program, suffix=suffix).log for suffix in (".sonde", ".mlpd")]
        os.unlink(program)
        for log in logs:
            self.assert_inlined(Profile(self, log))
        self.assertRegex(self.sonde("report", "--lines", logs[0]).stdout, r"inlined.cc:16  shapes::Grid::scramble.*\n +\| cell = \(seed")

    def test_inlined_function_without_a_linkage_name_keeps_its_scope(self):
        self.assertGreater(self.record(build("inlined.cc")).count("hidden_worker", "namespace)::Local::pause"), 0)

    def test_split_dwarf(self):
        self.assert_inlined(self.record(build("inlined.cc", "-gsplit-dwarf")))

    @needs("xz")
    def test_mini_debug_info(self):
        program = self.split()
        self.execute("sh", "-c", "strip -g kept.debug && xz kept.debug && objcopy --add-section .gnu_debugdata=kept.debug.xz program")
        self.assertGreater(self.record(program).share("main", "hidden_worker"), 0.95)


class Elsewhere(Symbols):
    def test_debug_link_must_match(self):
        for flags in ((), ("-Wl,--build-id=none",)):
            program = self.split(*flags)
            self.assert_nameless(self.record(program))
            self.execute("objcopy", "--add-gnu-debuglink=kept.debug", program)
            self.assert_inlined(self.record(program))
            shutil.copy(build("inlined.cc", "-O1", *flags), self.folder / "kept.debug")
            self.assert_nameless(self.record(program))

    def test_by_its_name_without_a_link(self):
        program = self.split()
        os.rename(self.folder / "kept.debug", f"{program}.debug")
        self.assert_inlined(self.record(program))

    def test_without_servers_their_client_is_not_loaded(self):
        profile = self.record("sh", "-c", f"{self.split()}; sleep 0.5; cat /proc/$PPID/maps")
        self.assertIn("libdw", profile.stdout)
        self.assertNotIn("libdebuginfod", profile.stdout)

    def test_by_build_id(self):
        libc = re.search(r"/\S*libc\.so\.6", self.execute("ldd", SONDE).stdout)[0]
        build_id = re.search(r"Build ID: (\w+)", self.execute("readelf", "-n", libc).stdout)[1]
        if not os.path.exists(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"):
            self.skipTest("libc6-dbg is not installed")
        self.assertGreater(self.record(build("inlined.cc")).share("__libc_start_call_main", "main"), 0.95)

    def serve(self, program, file, release=None):
        build_id = re.search(r"Build ID: (\w+)", self.execute("readelf", "-n", program).stdout)[1]
        contents = file.read_bytes()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                if self.path != f"/buildid/{build_id}/debuginfo":
                    return self.send_error(404)
                if release:
                    return release.wait(30)
                self.send_response(200)
                self.send_header("Content-Length", len(contents))
                self.end_headers()
                self.wfile.write(contents)

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1",
                "DEBUGINFOD_CACHE_PATH": str(self.folder / f"cache{server.server_port}")}

    def test_debuginfod(self):
        program = self.split()
        self.assert_inlined(self.record(program, env=self.serve(program, self.folder / "kept.debug")))
        self.assert_nameless(self.record(program, env=self.serve(program, build("inlined.cc", "-O1"))))

    def test_silent_server_shows_progress_and_loses_no_sample(self):
        program, release = self.split(), threading.Event()
        environment = self.serve(program, self.folder / "kept.debug", release)
        self.addCleanup(release.set)
        recorder = self.start(SONDE, "record", "--max-samples", 200, "--", program, env=environment)
        self.assertIn("reading the symbols of program", recorder.stderr.readline())
        recorder.send_signal(signal.SIGINT)
        self.finish(recorder)
        profile = Profile(self, self.folder / "profile.sonde")
        self.assertIn("cut short", profile.report)
        self.assert_near(profile.total, 400, 60, profile.report)


if __name__ == "__main__":
    main()
