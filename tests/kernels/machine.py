"""`sonde record -a` and `--cgroup`, and looking into a container from outside. It runs as root."""

import json
import os
import pathlib
import subprocess
import time
from collections.abc import Callable
from typing import Any

import container
from checks import GuestTest
from support import NOBODY, Profile, build, printed_numbers

CGROUPS = pathlib.Path("/sys/fs/cgroup")


class Scope(GuestTest):
    def setUp(self) -> None:
        super().setUp()
        self.cgroup = CGROUPS / self.folder.name
        (self.cgroup / "inner").mkdir(parents=True)

    def member(self, user: int = 0) -> dict[str, Any]:
        """Options that start a process below the cgroup."""
        def enter() -> None:
            (self.cgroup / "inner/cgroup.procs").write_text("0")
            os.setgid(user)
            os.setuid(user)

        return {"preexec_fn": enter}

    def start_outsider(self) -> None:
        self.assertEqual(self.start(build("busy.c"), 600).stdout.readline(), "started\n")

    def assert_sensible(self, profile: Profile) -> None:
        self.assert_near(profile.number("used (#%)"), 100, 5, profile.report)
        # Late in an exit or an exec, a process has no stack any more.
        broken = profile.count("[incomplete]") - sum(profile.count("[incomplete]", name) for name in ("do_exit", "load_elf_binary"))
        self.assertLess(broken, 0.03 * profile.total, profile.report)
        self.assertLess(profile.share("[unknown]"), 0.01, [frames for frames, _ in profile.stacks if "[unknown]" in frames])
        self.assertNotRegex(profile.report, "not sampled|swapper|do_idle|the process was|one by one")

    def check_known_shares(self, *scope: object) -> None:
        recorder = self.start_recorder(*scope)
        seconds = printed_numbers(self.execute(build("known_shares.c"), **self.member()).stdout)
        time.sleep(0.5)
        profile = self.stop_recorder(recorder)
        total, sampled = sum(seconds.values()), sum(profile.count(name) for name in seconds)
        for name, used in seconds.items():
            self.assert_near(profile.count(name) / sampled, used / total, 0.02, f"{name}\n{profile.report}")
        self.assert_near(sampled / 1000, total, 0.03 * total, profile.report)
        self.assertGreater(profile.count("_start", "main", "compute_long"), 0.99 * profile.count("compute_long"))
        self.assertGreater(profile.count("read_zeros", "vfs_read"), 0.9 * profile.count("read_zeros"), profile.report)
        self.assert_sensible(profile)

    def check_brief_processes(self, *scope: object) -> None:
        recorder = self.start_recorder(*scope)
        self.execute(build("starter.c"), "spawn", 60, build("busy.c"), 0.005, **self.member())
        profile = self.stop_recorder(recorder)
        self.assert_near(profile.count("_start", "main", "keep_busy"), 320, 40, profile.report)
        self.assert_sensible(profile)

    def check_wall(self, *scope: object) -> Profile:
        self.start_sleepers(**self.member())
        profile = self.try_record(*scope, "--wall", "-d", 0.6)
        assert isinstance(profile, Profile), profile
        duration = json.loads(self.sonde("report", profile.log, "--json").stdout)["duration"] / 1e6
        # The 0.6 s begin only once every process has been found, which takes the emulator a while.
        self.assertTrue(540 < profile.count("wait_forever") <= duration, profile.report)
        self.assert_near(profile.count("keep_busy"), profile.count("wait_forever"), 60, profile.report)
        self.assert_near(profile.number("that they lived (#%)"), 100, 5, profile.report)
        self.assert_near(profile.number("used (#%)"), 100, 5, profile.report)
        self.assertNotRegex(profile.report, "not sampled|does not let sonde|one by one")
        # Such as the kernel's idle workers would be.
        self.assertLess(profile.count("[incomplete]"), 0.05 * profile.total, profile.report)
        return profile

    def check_software_event(self, *scope: object) -> None:
        recorder = self.start_recorder(*scope, "-e", "page-faults", "-c", 17)
        self.execute(build("events.c"), "faults", 1000, **self.member())
        profile = self.stop_recorder(recorder)
        # sonde's own faults share the CPU's counter, so each of some 300 switches can move a part of a period: 3 sigma is 400.
        for name, faults in (("faults_six", 6000), ("faults_three", 3000), ("faults_one", 1000)):
            self.assert_near(17 * profile.count("_start", "main", name), faults, 400, profile.report)
        self.assert_near(profile.number("counted (#%)"), 100, 5, profile.report)


class WholeMachine(Scope):
    def test_known_shares(self) -> None:
        self.check_known_shares("-a")

    def test_brief_processes(self) -> None:
        self.check_brief_processes("-a")

    def test_wall(self) -> None:
        self.check_wall("-a")

    def test_software_event(self) -> None:
        self.check_software_event("-a")


class Cgroup(Scope):
    def test_known_shares(self) -> None:
        self.check_known_shares("--cgroup", self.cgroup.name)

    def test_brief_processes(self) -> None:
        self.check_brief_processes("--cgroup", self.cgroup)

    def test_wall_leaves_out_others(self) -> None:
        self.start_outsider()
        profile = self.check_wall("--cgroup", self.cgroup)
        self.assert_near(profile.total, 1200, 120, profile.report)

    def test_software_event(self) -> None:
        self.check_software_event("--cgroup", self.cgroup)

    def test_process_that_leaves(self) -> None:
        leaver = self.start_sleepers(**self.member())
        recorder = self.start_recorder("--cgroup", self.cgroup)
        time.sleep(0.3)
        (CGROUPS / "cgroup.procs").write_text(str(leaver.pid))
        time.sleep(1.5)
        profile = self.stop_recorder(recorder)
        self.assertLess(profile.total, 400, profile.report)
        self.assertRegex(profile.report, r"of [1-5]\d\d ms used")

    def test_ordinary_user_attaches_one_by_one(self) -> None:
        self.start_outsider()
        self.start_sleepers(**self.member(NOBODY))
        stranger = self.start("sleep", 600, **self.member())
        profile = self.try_record("--cgroup", self.cgroup, "-d", 0.5, ordinary=True)
        assert isinstance(profile, Profile), profile
        self.assertGreater(profile.share("_start", "main", "keep_busy"), 0.97, profile.report)
        self.assertEqual(profile.count("descend"), 0)
        self.assertIn(f"sleep (pid {stranger.pid}) was not sampled: it is another user's", profile.report)
        self.assertIn("one by one", profile.report)


class Container(GuestTest):
    def check_jit(self, scope: Callable[[str], list[object]], **options: Any) -> None:
        name = self.folder.name
        command = container.prepare(container.inside(build("toy_jit.c")), "map", 0.6, cgroup=name, user=NOBODY, **options)
        toy = self.start(*command, stdin=subprocess.PIPE)
        self.assertEqual([toy.stdout.readline(), toy.stdout.readline()], ["ready\n", "pid 1\n"])
        recorder = self.start_recorder(*scope(name))
        self.finish(toy)
        self.finish(recorder)
        profile = Profile(self, "profile.sonde")
        first, second = (profile.count("_start", "main", "run", "toy_caller", name) for name in ("toy_first", "toy_second"))
        self.assertGreater(first + second, 0.93 * profile.total, profile.report)
        self.assert_near(first / (first + second), 0.75, 0.04)

    def test_by_pid(self) -> None:
        self.check_jit(lambda name: ["-p", next((CGROUPS / name).rglob("cgroup.procs")).read_text()])

    def test_by_cgroup(self) -> None:
        self.check_jit(lambda name: ["--cgroup", name])

    def test_layers_on_two_file_systems(self) -> None:
        self.check_jit(lambda name: ["--cgroup", name], changes_in="/tmp")

    def test_container_that_starts_later(self) -> None:
        command = container.prepare(container.inside(build("starter.c")), "spawn", 40, container.inside(build("busy.c")), 0.005)
        recorder = self.start_recorder("-a")
        self.execute(*command)
        profile = self.stop_recorder(recorder)
        self.assert_near(profile.count("_start", "main", "keep_busy"), 213, 30, profile.report)
