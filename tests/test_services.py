"""Long recordings: the control FIFO, rotation, merging, and pushing to a stand-in for Pyroscope."""

import base64
import gzip
import http.server
import json
import re
import ssl
import threading
import time
import urllib.parse

from support import BUILD, SONDE, TESTS, Profile, Test, build, main, needs, needs_perf, only_in_matrix


class Control(Test):
    def test_a_script_pauses_and_resumes(self):
        busy = build("busy.c")
        script = f"{busy} 0.3; echo resume >fifo; {busy} 0.2; printf 'pause\\r\\nwhat\\n' >fifo; {busy} 0.3"
        for engine in ("agent", "ring"):
            with self.subTest(engine):
                if engine == "ring":
                    self.need_perf_as()
                profile = self.record("sh", "-c", script, options=["--paused", "--control", "fifo", "--engine", engine])
                self.assert_near(profile.count("keep_busy"), 200, 50)
                self.assertIn("unknown command 'what'", profile.stderr)
                self.assertFalse((self.folder / "fifo").exists())

    def test_mistakes(self):
        (self.folder / "file").write_text("kept")
        for options, words in ((["--control", "file"], "not a FIFO"), (["--keep", 2], "add --rotate"), (["--rotate", "1x"], "such as"), (["--rotate", 1, "-o", "a.mlpd"], ".sonde log"),
                               (["--push", "localhost"], "http://"), (["--push", "http://a:b@localhost"], "SONDE_PUSH_USER"), (["--label", "a=b"], "--push"),
                               (["--label", "a=b,c"], "KEY=VALUE"), (["-r", 2, "--rotate", 1], "leave out")):
            self.assertIn(words, self.sonde("record", *options, "--", "true", status=125).stderr)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["file"])
        self.assertIn("stayed paused", self.sonde("record", "--paused", "--", "true").stderr)


class Rotation(Test):
    def logs(self):
        return sorted(self.folder.glob("profile-*.sonde"))

    def json(self, *arguments):
        return json.loads(self.sonde("report", "--json", *arguments).stdout)

    def test_each_log_stands_alone_and_none_is_missing_anything(self):
        result = self.sonde("record", "--rotate", "300ms", "--counters", "--", build("busy.c"), 1.5)
        logs = self.logs()
        self.assertGreaterEqual(len(logs), 4)
        for log in logs[1:-1]:
            profile = Profile(self, log, "--threads")
            self.assertEqual(profile.count("busy", "_start", "main", "keep_busy"), profile.total)
            self.assert_near(profile.number("used (#%)"), 100, 15)
            self.assertIn("Working Set", profile.report)
            self.assertNotIn("Warning", profile.report)
        merged = self.json(*logs, "--threads")
        self.assertEqual(len(merged["threads"]), 1)
        self.assertIn(f"wrote {merged['quality']['samples']:,} samples", result.stderr)
        self.assert_near(merged["total"], 1.5e9, 1e8)
        self.assertEqual(merged["total"], sum(self.json(log)["total"] for log in logs))
        half = merged["duration"] / 2e9
        self.assertEqual(merged["total"], self.json(*logs, "--time", f"-{half}")["total"] + self.json(*logs, "--time", f"{half}-")["total"])
        for form in ("html", "svg", "pprof", "speedscope", "gecko", "mlpd"):
            self.sonde("export", *logs, "--format", form, "-o", f"all.{form}")
        self.assert_near(Profile(self, self.folder / "all.mlpd").count("keep_busy"), 1500, 100)

    def test_cpu_time_that_went_unseen_is_not_given_to_the_last_log(self):
        self.execute(build("deny.c"), "errno", "perf_event_open", SONDE, "record", "--rotate", 0.2, "--",
                     "sh", "-c", '"$0" 0.4; sleep 0.6', build("busy.c", "-static"))
        self.assertLess(self.json(self.logs()[-1])["quality"]["cpu_time_used"], 1e8)

    def test_a_wait_is_shared_out_among_the_logs(self):
        self.sonde("record", "--wall", "--rotate", "0.3s", "--", "sleep", 1.4)
        for log in self.logs()[1:-1]:
            report = self.json(log)
            self.assert_near(report["total"], report["duration"], 5e7)
        merged = self.json(*self.logs())
        self.assert_near(merged["total"], merged["duration"], 1e8)

    def test_only_its_own_logs_are_deleted(self):
        older = self.folder / "profile-20200101-000000.000.sonde"
        older.write_text("another recording's")
        self.sonde("record", "--rotate", 0.1, "--keep", 2, "--", "sleep", 1)
        self.assertEqual((len(self.logs()), self.logs()[0]), (3, older))

    def test_logs_from_before_a_restart_count(self):
        self.sonde("record", "--rotate", 0.1, "--keep", 3, "--", "sleep", 0.5)
        before = self.logs()
        self.sonde("record", "--rotate", 10, "--keep", 3, "--", "true")
        self.assertEqual((len(self.logs()), self.logs()[:2]), (3, before[1:]))

    def test_logs_of_the_same_time_stay_side_by_side(self):
        recorders = [self.start(SONDE, "record", "--wall", "-o", name, "--", "sleep", 1) for name in "ab"]
        for recorder in recorders:
            self.finish(recorder)
        self.sonde("record", "--wall", "-o", "c", "--", "sleep", 0.5)
        self.assert_near(self.json("a", "b")["duration"], 1.1e9, 0.3e9)
        self.assert_near(self.json("c", "b", "a")["duration"], self.json("c")["duration"] + self.json("a", "b")["duration"], 1e3)
        self.assert_near(self.json("a", "b", "--time", "0.4-0.6", "--sleepers")["total"], 0.4e9, 0.04e9)

    @needs_perf
    def test_attached(self):
        busy = self.start(build("busy.c"), 30)
        self.sonde("record", "-p", busy.pid, "-d", 1, "--rotate", 0.3)
        self.assertGreaterEqual(len(self.logs()), 2)
        self.assertGreater(Profile(self, self.logs()[1]).share("keep_busy"), 0.9)

    def test_logs_of_different_kinds_are_not_merged(self):
        self.execute(BUILD / "tests/make_log", "wall")
        self.execute(BUILD / "tests/make_log", "cpu", 10)
        self.assertIn("recorded alike", self.sonde("report", "wall", "cpu", status=2).stderr)


PUSH_FAILED = "pushing IngestInput-pprof failed push series with index 0 and id 0f459000-dcfe-4b44-b876-210468e4eccc failed: "
RATE_LIMITED = 422, PUSH_FAILED + "resource_exhausted: push rate limit (4.0 MiB) exceeded while adding 1.0 MiB"
INVALID = 422, PUSH_FAILED + "invalid_argument: function id is 0"


class Pyroscope(http.server.BaseHTTPRequestHandler):
    """Takes requests as Pyroscope does, and answers with the statuses that a test has lined up."""

    def do_POST(self):
        url = urllib.parse.urlparse(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        seconds = [int(query.get(key, "0")[:10]) for key in ("from", "until")]
        if (url.path, query.get("format")) != ("/ingest", "pprof") or not re.fullmatch(r"[\w.-]+\{([\w.]+=[^,{}=]+,?)*\}", query.get("name", "")):
            status = 400
        elif not time.time() - 3600 < seconds[0] <= seconds[1] < time.time() + 600:
            status = 422
        elif len(gzip.decompress(body)) > self.server.largest:
            status = 413
        elif len(gzip.decompress(body)) > 2 << 20:
            status = RATE_LIMITED
        else:
            status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status is None:
            self.server.released.wait(60)
            return
        status, text = status if isinstance(status, tuple) else (status, "")
        answer = json.dumps({"code": "unknown", "message": text}).encode() if text else b""
        self.server.requests.append({"status": status, "query": query, "headers": self.headers, "body": body, "time": time.monotonic()})
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@needs("go")
class Push(Test):
    def serve(self, statuses=(), largest=4 << 20, certificate=None):
        server = self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pyroscope)
        server.statuses, server.largest, server.requests, server.released = list(statuses), largest, [], threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        for step in (server.server_close, server.shutdown, server.released.set):
            self.addCleanup(step)
        return f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"

    def push(self, url, *arguments, env=None):
        return self.sonde("record", "--push", url, *arguments, env={"no_proxy": "127.0.0.1", **(env or {})})

    def accepted(self):
        """Each body as pprof reads it: its type of time, its samples as (ns, depth), and its text."""
        for request in self.server.requests:
            if request["status"] == 200:
                (self.folder / "body.pb.gz").write_bytes(request["body"])
                raw = self.execute("go", "tool", "pprof", "-raw", "body.pb.gz").stdout
                samples = [(int(time), len(stack.split())) for time, stack in re.findall(r"^ +\d+ +(\d+):(.*)$", raw, re.M)]
                self.assertLessEqual(len(samples), 16_000)
                self.assertLessEqual(max(depth for _, depth in samples), 1000)
                yield re.search(r"samples/count (\w+)/nanoseconds", raw)[1], samples, raw

    def time_of(self, wanted):
        return sum(time for kind, samples, _ in self.accepted() for time, _ in samples if kind == wanted)

    def test_every_interval_arrives_once_despite_failures(self):
        url = self.serve([503, 429, 200, 408])
        result = self.push(url, "--rotate", 0.5, "--keep", 1, "--label", "env=ci & co", "--label", "host=a", "--", build("busy.c"), 2.2,
                           env={"SONDE_PUSH_TOKEN": "secret\n", "SONDE_PUSH_TENANT": "team"})
        requests = self.server.requests
        self.assert_near(self.time_of("cpu"), 2.2e9, 1.5e8)
        self.assertEqual({(request["query"]["name"], request["headers"]["Authorization"], request["headers"]["X-Scope-OrgID"]) for request in requests},
                         {("busy{env=ci & co,host=a}", "Bearer secret", "team")})
        self.assertGreater(requests[1]["time"] - requests[0]["time"], 0.2)
        self.assertIn("keep_busy", next(self.accepted())[2])
        self.assertNotIn("thread:", next(self.accepted())[2])
        self.assertRegex(result.stderr, "status 503; trying again.*\n.*works again")
        self.assertNotIn("secret", result.stderr)

    def test_command_lines_go_only_if_asked(self):
        url = self.serve()
        for options in ([], ["--push-commands"]):
            self.push(url, *options, "--", build("busy.c"), 0.1, 0, "--password=hunter2")
            request = self.server.requests.pop()
            self.assertEqual(b"hunter2" in gzip.decompress(request["body"]), bool(options))
            self.assertNotIn("hunter2", str(request["query"]))

    def test_wall_and_cpu_time_go_apart(self):
        self.push(self.serve() + "/ingest", "--wall", "--label", "service_name=my shop", "--", "sh", "-c", f"{build('busy.c')} 0.3; exec sleep 1")
        self.assertEqual([request["query"]["name"] for request in self.server.requests], ["my_shop{}"] * 2)
        self.assert_near(self.time_of("cpu"), 3e8, 5e7)
        self.assertGreater(self.time_of("wall"), 1.4e9)

    def test_large_profiles_are_split_and_deep_stacks_cut(self):
        result = self.push(self.serve(largest=300_000), "-F", 10_000, "--", build("many_stacks.c"), 2.5)
        logged = json.loads(self.sonde("report", "--json", *self.folder.glob("profile-*")).stdout)["total"]
        self.assertIn(413, [request["status"] for request in self.server.requests])
        self.assertEqual(self.time_of("cpu"), logged)
        self.assertNotIn("could not be pushed", result.stderr)
        self.push(self.serve(), "--", build("../cases/deep_stack.c"))
        self.assertEqual(max(depth for _, samples, _ in self.accepted() for _, depth in samples), 1000)

    @needs("openssl")
    def test_tls_is_verified(self):
        self.execute("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key", "-out", "certificate",
                     "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
        url = self.serve(certificate=[self.folder / "certificate", self.folder / "key"])
        credentials = {"SONDE_PUSH_USER": "123", "SONDE_PUSH_PASSWORD": "pass:word"}
        self.assertRegex(self.push(url, "--", build("busy.c"), 0.05, env=credentials).stderr, "certificate.*\n.*1 of 1 interval could not be pushed")
        self.assertEqual(self.server.requests, [])
        self.push(url, "--", build("busy.c"), 0.05, env={**credentials, "SONDE_PUSH_CA": "certificate"})
        self.assertEqual([request["headers"]["Authorization"] for request in self.server.requests], ["Basic " + base64.b64encode(b"123:pass:word").decode()])

    def test_a_refusal_is_not_retried(self):
        result = self.push(self.serve([503, 401]), "--", build("busy.c"), 0.05)
        self.assertEqual(len(self.server.requests), 2)
        self.assertIn("refuses the profiles: status 401", result.stderr)

    def test_422_is_retried_unless_the_profile_is_at_fault(self):
        result = self.push(self.serve([RATE_LIMITED, INVALID]), "--", build("busy.c"), 0.05)
        self.assertEqual(len(self.server.requests), 2)
        self.assertRegex(result.stderr, "rate limit.*trying again.*\n.*refuses the profiles.*function id is 0")

    @needs_perf
    def test_names_of_events_have_no_hyphen_or_colon(self):
        self.push(self.serve(), "-e", "task-clock:u,page-faults", "--", build("busy.c"), 0.05)
        (self.folder / "body.pb.gz").write_bytes(self.server.requests[0]["body"])
        self.assertIn("page_faults/count task_clock_u/nanoseconds", self.execute("go", "tool", "pprof", "-raw", "body.pb.gz").stdout)

    def test_parts_fit_into_the_servers_burst(self):
        # 3 MB of names, in 10 stacks.
        source = '#include "work.h"\n'
        for i in range(200):
            body = f"f{i - 1}()" if i % 20 else "burn(0.02)"
            source += f'void f{i}(void) __asm__("f{i}_{"x" * 15_000}"); void f{i}(void) {{ {body}; }}\n'
        source += f"int main(void) {{ {' '.join(f'f{i}();' for i in range(19, 200, 20))} }}"
        (self.folder / "long_names.c").write_text(source)
        self.execute("gcc", "-I", TESTS / "programs", "long_names.c")
        self.push(self.serve(), "--", "./a.out")
        self.assertGreater(len(self.server.requests), 2)
        self.assertEqual({request["status"] for request in self.server.requests}, {200})

    @only_in_matrix
    def test_a_silent_server_holds_nothing_up(self):
        result = self.push(self.serve([None]), "--rotate", 0.1, "--keep", 1000, "--", build("busy.c"), 4)
        self.assertIn("the oldest are dropped", result.stderr)
        report = json.loads(self.sonde("report", "--json", *self.folder.glob("profile-*")).stdout)
        self.assertEqual(report["quality"]["dropped"], 0)
        self.assert_near(report["total"], 4e9, 3e8)


if __name__ == "__main__":
    main()
