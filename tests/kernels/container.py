"""Stands in for `docker run`: crun, on an overlay root, with the seccomp profile, capabilities and hidden paths of Docker's sources."""

import ctypes
import functools
import itertools
import json
import os
import pathlib
import re
import subprocess
import tempfile
from typing import Any

from support import KERNEL

DOCKER = pathlib.Path("/sonde/docker")
CAPABILITIES = re.findall(r'"(CAP_\w+)"', (DOCKER / "capabilities.go").read_text())
IMAGE = pathlib.Path("/run/image")
numbers = itertools.count()


def paths_of(kind: str) -> list[str]:
    return re.findall(r'"(.*)"', (DOCKER / "defaults.go").read_text().split(f"{kind}: ")[1].split("}")[0])


def applies(rule: dict[str, Any]) -> bool:
    """Docker's profile has conditions, which the engine resolves before it calls the runtime."""
    includes, excludes = rule.get("includes", {}), rule.get("excludes", {})
    return ("amd64" in includes.get("arches", ["amd64"]) and "amd64" not in excludes.get("arches", []) and
            set(includes.get("caps", [])) <= set(CAPABILITIES) and not set(excludes.get("caps", [])) & set(CAPABILITIES) and
            KERNEL >= [int(part) for part in includes.get("minKernel", "0").split(".")])


def seccomp_policy() -> dict[str, Any]:
    profile = json.loads((DOCKER / "seccomp.json").read_text())
    return {"defaultAction": profile["defaultAction"],
            "architectures": ["SCMP_ARCH_X86_64"],
            "syscalls": [{key: rule[key] for key in ("names", "action", "args", "errnoRet") if rule.get(key)}
                         for rule in profile["syscalls"] if applies(rule)]}


@functools.cache
def make_image() -> pathlib.Path:
    """The files are copies, so that their paths lead to others outside. Only inside are the programs in /app."""
    if not IMAGE.exists():
        module = pathlib.Path("/sonde/overlay.ko").read_bytes()
        assert ctypes.CDLL(None).init_module(module, len(module), b"") == 0
        IMAGE.mkdir()
        subprocess.run(["cp", "-a", "/bin", "/lib", "/lib64", "/usr", "/etc", "/sonde", IMAGE], check=True)
        subprocess.run(["cp", "-a", "/sonde/programs", IMAGE / "app"], check=True)
        (IMAGE / "tmp").mkdir()
        (IMAGE / "tmp").chmod(0o1777)
    return IMAGE


def inside(program: pathlib.Path) -> pathlib.Path:
    return "/app" / program.relative_to("/sonde/programs")


def prepare(*command: object, user: int = 0, cgroup: str = "", changes_in: str = "/run") -> list[str]:
    """Gives the command that runs the container. The image is in /run, and so by default is the overlay's upper layer."""
    bundle, name = pathlib.Path(tempfile.mkdtemp(dir=changes_in)), f"container-{os.getpid()}-{next(numbers)}"
    for folder in ("root", "upper", "work"):
        (bundle / folder).mkdir()
    subprocess.run(["mount", "-t", "overlay", "overlay", "-o", f"lowerdir={make_image()},upperdir={bundle}/upper,workdir={bundle}/work",
                    bundle / "root"], check=True)
    sets = ["bounding"] if user else ["bounding", "permitted", "effective"]
    (bundle / "config.json").write_text(json.dumps({
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "process": {"args": [str(word) for word in command], "cwd": "/sonde/tests", "user": {"uid": user, "gid": user},
                    "env": [f"{key}={value}" for key, value in os.environ.items()], "capabilities": dict.fromkeys(sets, CAPABILITIES)},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
                   {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["noexec", "mode=1777"]},
                   {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
                   {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": ["ro"]}],
        "linux": {"namespaces": [{"type": kind} for kind in ("mount", "network", "uts", "pid", "ipc", "cgroup")],
                  "cgroupsPath": f"/{cgroup or name}", "seccomp": seccomp_policy(),
                  "maskedPaths": paths_of("MaskedPaths"), "readonlyPaths": paths_of("ReadonlyPaths")}}))
    return ["crun", "run", "--bundle", str(bundle), name]
