"""Runs the parts that its arguments name. It changes the kernel's settings, so it is only for the guest of scripts/test-kernels."""

import itertools
import json
import os
import pathlib
import subprocess
import sys

import container
from checks import run_tests
from results import parse_result, tell
from support import NOBODY

MACHINE = {
    "`-a`": ["machine.WholeMachine"],
    "`--cgroup`": ["machine.Cgroup"],
    "A container's files and perf map, from outside": ["machine.Container"],
}
REACH = {
    "Ways to start a program": [
        "test_reach.WithPerf.test_cleared_environment",
        "test_reach.WithPerf.test_engines_in_turn_count_nothing_twice",
        "test_reach.WithPerf.test_network_namespace",
        "test_reach.WithPerf.test_setuid",
        "test_reach.WithoutPerf.test_the_rest_is_listed_with_its_cause",
    ],
    "Causes of waits": [
        "test_causes.KnownCulprits.test_two_mutexes_are_two_rows_with_their_own_holders",
        "test_causes.KnownCulprits.test_blame_follows_a_chain_and_keeps_the_weights",
        "test_causes.Deadlocks.test_other_cycles",
    ],
}
UNDISTURBED = {"The program is not disturbed": ["test_undisturbed.IoUring", "scenarios.Scenarios"]}


def set_kernel(paranoid: int, yama: int) -> None:
    pathlib.Path("/proc/sys/kernel/perf_event_paranoid").write_text(str(paranoid))
    pathlib.Path("/proc/sys/kernel/yama/ptrace_scope").write_text(str(yama))


def check_settings() -> bool:
    has_passed, engines = True, []
    # The first with each clock runs all cases, so the strictest come first.
    for turn, (in_container, user, paranoid, yama) in enumerate(itertools.product((True, False), (NOBODY, 0), (2, 3), (1, 0))):
        set_kernel(paranoid, yama)
        setting = {"Where": "container" if in_container else "host", "User": "user" if user else "root",
                   "Paranoid": str(paranoid), "Yama": str(yama)}
        print(f"-- {', '.join(f'{key} {value}' for key, value in setting.items())}", flush=True)
        command = ["env", f"SONDE_TEST_SETTING={json.dumps({**setting, 'turn': turn, 'engines': engines})}", "python3",
                   "kernels/checks.py", "setting.Setting"]
        run = subprocess.run(container.prepare(*command, user=user) if in_container else command,
                             user=0 if in_container else user, stdout=subprocess.PIPE, text=True)
        cells = {key: value for line in run.stdout.splitlines() for key, value in (parse_result(line) or {}).items()}
        engines.append(cells.get("Clock"))
        tell(setting=setting, cells=cells)
        has_passed &= not run.returncode
    return has_passed


def check_groups(groups: dict[str, list[str]]) -> bool:
    set_kernel(paranoid=2, yama=1)
    return all([run_tests(*names, group=group) for group, names in groups.items()])


if __name__ == "__main__":
    if "SONDE_TEST_GUEST" not in os.environ:
        sys.exit(__doc__)
    parts = {"settings": check_settings, "machine": lambda: check_groups(MACHINE), "reach": lambda: check_groups(REACH),
             "undisturbed": lambda: check_groups(UNDISTURBED)}
    sys.exit(not all([parts[name]() for name in sys.argv[1:]]))
