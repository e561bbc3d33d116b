"""What the end-to-end tests share: building programs, running sonde, and reading what it prints."""

import atexit
import contextlib
import ctypes
import fcntl
import functools
import hashlib
import os
import pathlib
import pty
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
import unittest

TESTS = pathlib.Path(__file__).resolve().parent
BUILD = pathlib.Path(os.environ.get("SONDE_BUILD", TESTS.parent / "build")).resolve()
IS_ROOT = os.geteuid() == 0
IS_X86 = os.uname().machine == "x86_64"
KERNEL = [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]]
NOBODY = 65534
SKIPPED = 77
IS_MATRIX = "SONDE_TEST_MATRIX" in os.environ
OPTIONS_OF_WAY = {"default": [], "ring": ["--engine", "ring"], "wall": ["--wall"], "ring and wall": ["--engine", "ring", "--wall"]}

# Only a server that a test starts may be asked for symbols.
os.environ.pop("DEBUGINFOD_URLS", None)

# Whatever started the tests may have ignored or blocked signals, which the programs would inherit.
signal.pthread_sigmask(signal.SIG_SETMASK, [])
for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)

# The tests run an installed copy, from a folder that an ordinary user can reach.
SCRATCH = pathlib.Path(tempfile.mkdtemp(prefix="sonde-test-"))
SCRATCH.chmod(0o755)
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
PREFIX = pathlib.Path(os.environ.get("SONDE_PREFIX", SCRATCH / "prefix"))
if "SONDE_PREFIX" not in os.environ:
    subprocess.run(["cmake", "--install", BUILD, "--prefix", PREFIX], check=True, stdout=subprocess.DEVNULL)
SONDE = PREFIX / "bin/sonde"
MPROF_REPORT = PREFIX / "bin/sonde-mprof-report"
LOG_LIBRARY = pathlib.Path("/usr/lib/mono/4.5/Mono.Profiler.Log.dll")
MONO_ENVIRONMENT = {"LD_LIBRARY_PATH": str(PREFIX / "lib")}


def variants(usual, further):
    """The further ones take too long for CI, so only scripts/test-matrix runs them."""
    return [*usual, *further] if IS_MATRIX else list(usual)


only_in_matrix = unittest.skipUnless(IS_MATRIX, "only scripts/test-matrix runs it")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return unittest.skipIf(missing, f"{', '.join(missing)} is not installed")


def needs_mono(test):
    built = (PREFIX / "lib/libmono-profiler-sonde.so").exists()
    return needs("mono", "mcs")(unittest.skipUnless(built, "the Mono module was not built")(test))


needs_stock_profiler = unittest.skipUnless(LOG_LIBRARY.exists() and shutil.which("mprof-report"), "libmono-profiler or mono-utils is not installed")
needs_root = unittest.skipUnless(IS_ROOT, "it needs root")


def can_count(kind, config, in_kernel=False):
    """Asks the kernel itself, so that a fault of sonde's cannot make a test skip."""
    perf_event_open, disabled, user_only = 298 if IS_X86 else 241, 1, 0x60
    attributes = struct.pack("IIQ24xQ16x", kind, 64, config, disabled | (0 if in_kernel else user_only))
    event = ctypes.CDLL(None).syscall(perf_event_open, attributes, 0, -1, -1, 0)
    return event >= 0 and not os.close(event)


HARDWARE, SOFTWARE = 0, 1
needs_perf = unittest.skipUnless(can_count(SOFTWARE, 1), "perf_event is not allowed here")
needs_kernel_events = unittest.skipUnless(can_count(SOFTWARE, 1, in_kernel=True), "this user may not sample the kernel")
needs_pmu = unittest.skipUnless(can_count(HARDWARE, 1), "this machine has no PMU")
needs_no_pmu = unittest.skipIf(can_count(HARDWARE, 1), "this machine has a PMU")


@functools.lru_cache(maxsize=None)
def build(name, *flags, compiler=None):
    """Compiles a file of tests/programs. SONDE_PROGRAMS names a folder that keeps them, for a machine with no compiler."""
    source = TESTS / "programs" / name
    folder = pathlib.Path(os.environ.get("SONDE_PROGRAMS", SCRATCH), hashlib.sha256(repr((name, flags, compiler)).encode()).hexdigest()[:8])
    if not folder.exists():
        folder.mkdir()
        folder.chmod(0o755)
    if source.suffix == ".cs":
        program = folder / f"{source.stem}.exe"
        command = ["mcs", "-optimize+", "-unsafe", "-nowarn:414,649", f"-out:{program}", *flags, source]
    elif source.suffix == ".java":
        program = folder
        command = ["javac", "-d", folder, source]
    elif source.suffix == ".go":
        program = folder / source.stem
        command = ["env", f"GOCACHE={SCRATCH}/go", "CGO_ENABLED=1", "CC=gcc", "go", "build", "-o", program, *flags, source]
    elif source.suffix == ".rs":
        program = folder / source.stem
        command = ["rustc", "-O", "-o", program, *flags, source]
    else:
        program = folder / source.stem
        compiler = compiler or ("g++" if source.suffix == ".cc" else "gcc")
        command = [compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", source, "-o", program, *os.environ.get("TEST_CFLAGS", "").split(), *flags]
    if "SONDE_PROGRAMS" not in os.environ or not program.is_file():
        subprocess.run(command, check=True, timeout=120)
    return program


@functools.lru_cache(maxsize=None)
def library_flags():
    return subprocess.check_output(["pkg-config", "--cflags", "--libs", "sonde"], text=True,
                                   env={**os.environ, "PKG_CONFIG_PATH": str(PREFIX / "lib/pkgconfig")}).split()


CASES = sorted((TESTS / "cases").glob("[!.]*.c*"))


def build_case(source):
    """Compiles a file of tests/cases as its first line says, and gives the command that runs it."""
    is_managed = source.suffix == ".cs"
    program = pathlib.Path(os.environ.get("SONDE_PROGRAMS", SCRATCH), source.stem + ".exe" * is_managed)
    if not program.exists():
        subprocess.run(source.read_text().splitlines()[0].removeprefix("// build: "), shell=True, check=True, timeout=120,
                       env={**os.environ, "SRC": str(source), "OUT": str(program)})
    return ["mono"] * is_managed + [program]


def stolen_seconds():
    """For how long a hypervisor has kept the CPUs from this machine. No thread's accounts have that time."""
    return int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def wait_until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError("the condition never held")
        time.sleep(0.02)
    return result


class Profile:
    """A log, as `sonde export` and `sonde report` show it."""

    def __init__(self, test, log, *options):
        self.log = log
        self.report = test.sonde("report", log).stdout
        self.stacks = []
        for line in test.sonde("export", log, "--format", "folded", *options).stdout.splitlines():
            frames, count = line.rsplit(" ", 1)
            self.stacks.append((frames.split(";"), int(count)))
        self.total = sum(count for _, count in self.stacks)

    def count(self, *names):
        """Periods in stacks that have frames with these words, in this order."""
        patterns = [re.compile(rf"(?<!\w){re.escape(name)}(?!\w)") for name in names]

        def matches(frames):
            rest = iter(frames)
            return all(any(pattern.search(frame) for frame in rest) for pattern in patterns)

        return sum(count for frames, count in self.stacks if matches(frames))

    def share(self, *names):
        return self.count(*names) / self.total

    def whole_share(self):
        return 1 - self.share("[incomplete]") - self.share("[truncated]")

    def number(self, pattern):
        """The number in the report where `pattern` has a #, or 0 if there is no such text."""
        found = re.search(re.escape(pattern).replace(r"\#", r"([\d,.]+)"), self.report)
        return float(found[1].replace(",", "")) if found else 0


class Test(unittest.TestCase):
    def setUp(self):
        self.folder = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH))
        self.folder.chmod(0o777)
        self.addCleanup(self.report_duration, time.monotonic())

    @staticmethod
    def report_duration(start):
        """CI has a time limit, so the slow ones stand out in its log."""
        if (seconds := time.monotonic() - start) > 2:
            print(f"({seconds:.0f} s)", end=" ", file=sys.stderr)

    def start(self, *command, env=None, ordinary=False, **options):
        """Starts a process group that is killed when the test ends."""
        if ordinary and IS_ROOT:
            options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                   "text": True, "start_new_session": True, **options}
        environment = {**os.environ, "HOME": str(self.folder), **(env or {})}
        process = subprocess.Popen([str(word) for word in command], cwd=self.folder, env=environment, **options)
        self.addCleanup(self.kill, process)
        return process

    @staticmethod
    def kill(process):
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        for stream in (process.stdin, process.stdout, process.stderr):
            if stream:
                stream.close()

    def finish(self, process, status=0, timeout=60):
        stdout, stderr = process.communicate(timeout=timeout)
        if status is not None:
            self.assertEqual(process.returncode, status, f"{process.args}\n{stdout}\n{stderr}")
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def execute(self, *command, status=0, timeout=60, **options):
        return self.finish(self.start(*command, **options), status, timeout)

    def sonde(self, *arguments, **options):
        return self.execute(SONDE, *arguments, **options)

    def fresh_log(self, suffix=".sonde"):
        return self.folder / f"{time.monotonic_ns()}{suffix}"

    def record(self, *command, options=(), suffix=".sonde", without_perf=False, **run_options):
        log = self.fresh_log(suffix)
        wrapper = [build("deny.c"), "errno", "perf_event_open"] if without_perf else []
        stolen = stolen_seconds()
        result = self.execute(*wrapper, SONDE, "record", "-o", log, *options, "--", *command, **run_options)
        profile = Profile(self, log)
        profile.stolen = stolen_seconds() - stolen
        profile.stdout, profile.stderr = result.stdout, result.stderr
        return profile

    def record_by(self, way, *command, seconds, attached_seconds=None, options=()):
        """The program's last argument is its seconds of work, and it prints a line as it begins them."""
        if way not in ("default", "wall"):
            self.need_perf_as()
        if way != "attach":
            return self.record(*command, seconds, options=[*OPTIONS_OF_WAY[way], *options])
        target, log = self.start(*command, 60), self.fresh_log()
        self.assertEqual(target.stdout.readline(), "ready\n")
        self.sonde("record", *options, "-o", log, "-p", target.pid, "-d", attached_seconds or seconds)
        self.kill(target)
        return Profile(self, log)

    def mono(self, options, *command, env=None, module="sonde", **run_options):
        environment = {**MONO_ENVIRONMENT, **(env or {})}
        return self.execute("mono", f"--profile={module}:{options}", *command, env=environment, **run_options)

    def record_mono(self, options, *command, suffix=".mlpd", **run_options):
        log = self.fresh_log(suffix)
        result = self.mono(f"{options},output={log}", *command, **run_options)
        profile = Profile(self, log)
        profile.stdout, profile.stderr = result.stdout, result.stderr
        return profile

    def mock_kernel(self, **settings):
        """An environment in which sonde reads these values from the kernel's files of the same names."""
        for name, value in settings.items():
            (self.folder / name).write_text(f"{value}\n")
        return {"LD_PRELOAD": str(build("mock_settings.c", "-shared", "-fPIC")), "MOCK_SETTINGS": str(self.folder)}

    def each_setting(self):
        """Options for `record` that between them use every kind of clock that this machine has."""
        if IS_ROOT and IS_MATRIX:
            yield "as root", {}
        yield "as an ordinary user", {"ordinary": True}
        yield "with perf_event refused", {"ordinary": True, "without_perf": True}

    def has_perf(self, ordinary=False, without_perf=False, **_):
        """Debian's kernels keep perf_event from ordinary users."""
        def try_perf():
            os._exit(not can_count(SOFTWARE, 1))

        return not without_perf and not self.execute("true", ordinary=ordinary, preexec_fn=try_perf, status=None).returncode

    def need_perf_as(self, ordinary=False, **_):
        if not self.has_perf(ordinary):
            self.skipTest(f"{'an ordinary' if ordinary else 'this'} user may not use perf_event here")

    def assert_near(self, value, expected, margin, what=""):
        self.assertAlmostEqual(value, expected, delta=margin, msg=what)


class KnownLog(Test):
    """Starts with the profile.sonde that tests/oracle/make_log.c describes."""

    def setUp(self):
        super().setUp()
        self.execute(BUILD / "tests/make_log", "profile.sonde")

    def on_terminal(self, *command, width=100, env=None):
        """What the command writes to its controlling terminal."""
        master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
        process = self.start(*command, stdin=slave, stdout=slave, stderr=slave, env={"TERM": "xterm", "NO_COLOR": "", **(env or {})},
                             preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(slave)
        text = b""
        with contextlib.suppress(OSError):
            while more := os.read(master, 65536):
                text += more
        os.close(master)
        self.finish(process)
        return text.decode().replace("\r", "")


def printed_numbers(text):
    """What a test program says it measured, one `name number` to a line."""
    return {name: float(value) for name, value in re.findall(r"^(\S+) ([\d.]+)$", text, re.M)}


def main():
    result = unittest.main(module="__main__", exit=False, verbosity=2).result
    if not result.wasSuccessful() or not (result.testsRun or result.skipped):
        sys.exit(1)
    sys.exit(SKIPPED if len(result.skipped) >= result.testsRun else 0)
