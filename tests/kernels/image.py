"""The guest's files: sonde, the tests with their programs already built, and what those need of this machine's system."""

import os
import pathlib
import re
import shutil
import subprocess
import tempfile

TESTS = pathlib.Path(__file__).resolve().parent.parent
SYSTEM_PATH = "/usr/bin:/usr/sbin"
COMMANDS = "sh mount chroot mkdir ln cat cp grep env true sleep ldd bash unshare setpriv crun mono python3".split()
FILES = ["/usr/lib/mono/4.5/mscorlib.dll", "/usr/lib/mono/aot-cache/amd64/mscorlib.dll.so", "/etc/mono/config",
         "/usr/lib/libmono-native.so", "/usr/lib/x86_64-linux-gnu/libgcc_s.so.1"]
PYTHON_LEAVES_OUT = shutil.ignore_patterns("test", "config-*", "idlelib", "tkinter", "lib2to3", "pydoc_data", "ensurepip", "distutils",
                                           "*ssl*", "*sqlite*", "*dbm*", "_hashlib*", "*curses*", "_codecs_*", "_test*", "*.opt-?.pyc")
# Each file of tests/programs that a check runs, with its flags.
PROGRAMS = [["busy.c"], ["busy.c", "-static"], ["starter.c"], ["starter.c", "-static"], ["deny.c"], ["known_shares.c"],
            ["sleepers.c"], ["toy_jit.c"], ["own_signals.c", "-Wl,-z,now"], ["own_process.c"], ["behind_libc.c", "-Wl,-z,now"],
            ["uring.c"], ["events.c"], ["causes.c"], ["deadlocks.c"]]


def add_file(root: pathlib.Path, path: str) -> None:
    target = root / path.lstrip("/")
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, target)


def add_libraries(root: pathlib.Path) -> None:
    """Those that any program or library in the folder needs."""
    files = [path for path in root.rglob("*") if path.is_file() and (".so" in path.name or os.access(path, os.X_OK))]
    needed = subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
    for library in set(re.findall(r"(/\S+) \(0x", needed)):
        if not library.startswith(str(root)):
            add_file(root, library)


def add_system(root: pathlib.Path) -> None:
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for name in ("proc", "sys", "dev", "tmp", "run", "mnt"):
        (root / name).mkdir()
    for command in COMMANDS:
        add_file(root, shutil.which(command, path=SYSTEM_PATH) or command)
    python = subprocess.check_output(["/usr/bin/python3", "-c", "import os; print(os.path.dirname(os.__file__), end='')"], text=True)
    shutil.copytree(python, root / python[1:], ignore=PYTHON_LEAVES_OUT, ignore_dangling_symlinks=True)
    for path in FILES:
        add_file(root, path)


def add_tests(root: pathlib.Path) -> None:
    programs, prefix = root / "sonde/programs", root / "sonde/prefix"
    programs.mkdir(parents=True)
    os.environ.update(SONDE_PROGRAMS=str(programs), SONDE_PREFIX=str(prefix), TEST_CFLAGS="-DBURN_ROUNDS=20000")
    import support  # It reads those.
    subprocess.run(["cmake", "--install", support.BUILD, "--prefix", prefix, "--strip"], check=True, stdout=subprocess.DEVNULL)
    for name, *flags in PROGRAMS:
        support.build(name, *flags)
    for case in support.CASES:
        support.build_case(case)
    shutil.copytree(TESTS, root / "sonde/tests")
    subprocess.run(["/usr/bin/python3", "-m", "compileall", "-q", "-s", root, "-p", "/", root / "sonde/tests"], check=True)
    shutil.copy(TESTS / "kernels/init", root / "init")


def fill(root: pathlib.Path, docker_sources: pathlib.Path) -> None:
    add_system(root)
    add_tests(root)
    add_libraries(root)
    (root / "sonde/docker").mkdir()
    shutil.copy(docker_sources / "profiles/seccomp/default.json", root / "sonde/docker/seccomp.json")
    shutil.copy(docker_sources / "oci/caps/defaults.go", root / "sonde/docker/capabilities.go")
    shutil.copy(docker_sources / "oci/defaults.go", root / "sonde/docker/defaults.go")
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)


def pack(root: pathlib.Path) -> bytes:
    """An initramfs. The kernel also takes several, end to end."""
    return subprocess.check_output("find . | cpio --quiet -o -H newc -R 0:0", shell=True, cwd=root)


def pack_files(files: dict[str, bytes]) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        for path, content in files.items():
            pathlib.Path(name, path).parent.mkdir(exist_ok=True)
            pathlib.Path(name, path).write_bytes(content)
        subprocess.run(["chmod", "-R", "a+rX", name], check=True)
        return pack(pathlib.Path(name))
