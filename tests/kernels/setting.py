"""What sonde gives in one setting, which this process is already in. Each check tells what it saw, and then compares that with
what the kernel allows."""

import json
import os
import pathlib
import re
import sys

from checks import GuestTest
from results import tell
from support import CASES, IS_ROOT, SOFTWARE, Profile, build, build_case, can_count
from test_cases import CaseTest, options_of

SETTING = json.loads(os.environ["SONDE_TEST_SETTING"])
IN_CONTAINER = SETTING["Where"] == "container"
IS_PRIVILEGED = IS_ROOT and not IN_CONTAINER
HAS_PERF = can_count(SOFTWARE, 1)
MAY_READ_STRANGERS = IS_PRIVILEGED or SETTING["Yama"] == "0"
# QEMU counts each byte of `rep movsb` as an instruction, so a copy of 256 KB takes a whole period at 1000 Hz.
SLOWER = {"deep_stack": ["-F", 200]}


def has_stacks(profile: Profile, *names: str, least: float) -> bool:
    return profile.total > 0 and profile.share(*names) > least


class Setting(GuestTest, CaseTest):
    def conclude(self, column: str, seen: str, expected: str, evidence: Profile | str) -> None:
        tell(**{column: seen if seen == expected else f"{seen} (**wrong**)"})
        self.assertEqual(seen, expected, evidence if isinstance(evidence, str) else evidence.report)

    def test_setting_is_in_force(self) -> None:
        self.assertEqual(HAS_PERF, not IN_CONTAINER and (IS_ROOT or SETTING["Paranoid"] == "2"))
        self.assertRegex(pathlib.Path("/proc/self/status").read_text(), rf"Seccomp:\s+{2 * IN_CONTAINER}")

    def test_cases(self) -> None:
        report = self.record(build("busy.c"), 0.01).report
        engine = ", ".join(re.findall(r"Engine +(\w+).*?; (perf_event|CPU timers)", report)[0])
        self.conclude("Clock", engine, f"agent, {'perf_event' if HAS_PERF else 'CPU timers'}", report)
        # Where the engine and its clock have been through all cases, the settings take one each.
        cases, passed = [CASES[SETTING["turn"] % len(CASES)]] if engine in SETTING["engines"] else CASES, 0
        for case in cases:
            with self.subTest(case.name):
                self.check(self.record(*build_case(case), options=options_of(case) + SLOWER.get(case.stem, [])), case)
                passed += 1
                print(case.stem, end=" ", file=sys.stderr, flush=True)
        tell(Cases=[passed, len(cases)])

    def test_wall(self) -> None:
        profile = self.record(build("sleepers.c"), 1, 0.15, options=["--wall"])
        self.conclude("`--wall`", self.describe_wall(profile), "all stacks", profile)

    def describe_wall(self, profile: Profile) -> str:
        self.assert_near(profile.number("that they lived (#%)"), 100, 10, profile.report)
        running, waiting = has_stacks(profile, "main", "keep_busy", least=0.4), has_stacks(profile, "wait_forever", least=0.4)
        return {(True, True): "all stacks", (True, False): "stacks only on the CPU",
                (False, True): "stacks only of waits", (False, False): "times only"}[running, waiting]

    def describe_cpu(self, profile: Profile | str) -> str:
        if isinstance(profile, str):
            return "refused"
        if not has_stacks(profile, "_start", "main", "keep_busy", least=0.8):
            return "no stacks"
        return "user time" if "user time only" in profile.report else "all time"

    def assert_names_cause(self, message: str, level: int) -> None:
        self.assertRegex(message, "sandbox" if IN_CONTAINER else rf"perf_event_paranoid[ =]{level}")
        self.assertNotIn("paranoid" if IN_CONTAINER else "sandbox", message)

    def test_attaching(self) -> None:
        target = self.start_sleepers()
        profile = self.try_record("-p", target.pid, "-d", 0.15)
        self.conclude("`-p`", self.describe_cpu(profile), "all time" if IS_PRIVILEGED else "user time" if HAS_PERF else "refused", profile)
        if isinstance(profile, str):
            self.assert_names_cause(profile, 2)

        profile = self.try_record("-p", target.pid, "--wall", "-d", 0.15)
        assert isinstance(profile, Profile), profile
        expected = [["times only", "stacks only of waits"], ["stacks only on the CPU", "all stacks"]][HAS_PERF][MAY_READ_STRANGERS]
        self.conclude("`-p --wall`", self.describe_wall(profile), expected, profile)
        self.assertEqual("ptrace_scope" in profile.report, not MAY_READ_STRANGERS, profile.report)

        profile = self.try_record("-a", "-d", 0.3)
        if isinstance(profile, Profile):
            profile = Profile(self, profile.log, "--process", target.pid)
        self.conclude("`-a`", self.describe_cpu(profile), "all time" if IS_PRIVILEGED else "refused", profile)
        if isinstance(profile, str):
            self.assert_names_cause(profile, 0)
        self.assertIsNone(target.poll())
