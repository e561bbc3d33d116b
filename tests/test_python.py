"""CPython's threads, GIL, asyncio tasks and greenlets, against programs whose answers are known."""

import json
import os
import re
import shutil
import subprocess

from support import Profile, Test, main, only_in_matrix, printed_numbers, variants
from test_scripts import PROGRAMS, PYTHONS

THREADS, TASKS = PROGRAMS / "python_threads.py", PROGRAMS / "python_tasks.py"
ALL = [path for path, minor in sorted(PYTHONS.items()) if minor >= 9]
INTERPRETERS = variants(ALL[-1:], ALL[:-1])


def has_gil(python):
    return not subprocess.run([python, "-c", "import sys; sys.exit('t' in sys.abiflags)"]).returncode


class PythonTest(Test):
    def check_each(self, check, *command, usual=("default",), further=("attach",), seconds=0.5, options=("--wall",), interpreters=INTERPRETERS):
        if not interpreters:
            self.skipTest("no such Python is installed")
        for self.python in interpreters:
            for self.way in variants(usual, further):
                with self.subTest(python=self.python, way=self.way):
                    check(self.record_by(self.way, self.python, *command, seconds=seconds, options=options))

    def json(self, profile, *options):
        return json.loads(self.sonde("report", profile.log, "--json", "--all", *options).stdout)


class Threads(PythonTest):
    def test_names(self):
        def check(profile):
            names = {re.sub(r" \(\d+/\d+\)$", "", frames[0]) for frames, _ in Profile(self, profile.log, "--threads").stacks}
            self.assertEqual(names, {os.path.basename(self.python)[:15], "a name of more than fifteen bytes", "größe 函数", "crowded", "with dict", "renamed"})

        self.check_each(check, THREADS, "names", seconds=0.7)

    def test_wait_for_the_gil_has_the_holder_and_its_frames(self):
        def check(profile):
            waits = [wait for wait in self.json(profile, "--waits", "--sleepers", "--thread", "victim")["waits"] if wait["kind"] == "gil"]
            total = sum(wait["time"] for wait in waits)
            by_hog = [cause for wait in waits for cause in wait["causes"] if cause.get("thread") == "hog"]
            self.assertGreater(total, 0.03e9, profile.report)
            self.assertGreater(sum(cause["time"] for cause in by_hog), 0.7 * total, by_hog)
            # Without an agent, a running thread's frames can be read only while the collector has another CPU.
            if self.way == "default":
                self.assertGreater(Profile(self, profile.log, "--blame").count("py::victim", "[waiting for]", "py::hog"), 0, by_hog)

        # With an agent, the waker tells the holder too. Without one, only memory does.
        self.check_each(check, THREADS, "contended", usual=["default", "attach"], further=[], interpreters=list(filter(has_gil, INTERPRETERS)))

    def test_time_holding_the_gil(self):
        def check(profile):
            counters = self.json(profile, "--sections", "counters")["runtime"]["counters"]
            held = {counter["name"]: counter["last"] for counter in counters if counter["section"] == "Seconds holding the GIL"}
            expected = printed_numbers(profile.stdout)["held"] if self.way == "default" else 0.5
            self.assert_near(held["holder"], expected, 0.3 * expected, held)
            self.assertLess(held.get("hasher", 0), 0.4 * expected, held)

        self.check_each(check, THREADS, "holding", seconds=1, options=["--counters"], interpreters=list(filter(has_gil, INTERPRETERS)))


class Tasks(PythonTest):
    @staticmethod
    def awaits(profile):
        """The periods of each chain, with only the program's own functions."""
        chains = {}
        for frames, count in profile.stacks:
            if frames[-1] == "[blocked in await]":
                chain = " ".join(found[1] for frame in frames if (found := re.fullmatch(rf"py::(.*):{re.escape(str(TASKS))}", frame)))
                chains[chain] = chains.get(chain, 0) + count
        return chains

    def test_tasks_are_under_what_awaits_them(self):
        def check(profile):
            chains = self.awaits(profile)
            resting = ["direct rest", "waiting rest", "limited rest", "iterating items rest"] + ["grouped rest"] * (PYTHONS[self.python] >= 11)
            whole = chains["detached rest"]
            self.assert_near(whole, 800, 250, chains)
            for chain in resting:
                self.assert_near(chains.get(f"main tree {chain}", 0), whole, 0.15 * whole, chains)
            expected = printed_numbers(profile.stdout)["lengthy"] if self.way == "default" else 0.75
            brief, lengthy = chains["main tree alternate brief"], chains["main tree alternate lengthy"]
            self.assert_near(lengthy / (brief + lengthy), expected, 0.12, chains)
            line = 1 + next(i for i, text in enumerate(TASKS.read_text().splitlines()) if "the lengthy await" in text)
            self.assertRegex(self.sonde("report", profile.log, "--lines").stdout, rf"{TASKS.name}:{line}  py::lengthy")

        self.check_each(check, TASKS, "tree", usual=["default", "attach"], further=[], seconds=0.8)

    def test_no_chain_that_never_was(self):
        def check(profile):
            chains = self.awaits(profile)
            possible = r"main( changing)?|(main changing )?(left|right)|((main changing )?left )?left_leaf|((main changing )?right )?right_leaf"
            total = sum(chains.values())
            self.assertLessEqual(sum(count for chain, count in chains.items() if not re.fullmatch(possible, chain)), total / 1000, chains)
            self.assertGreater(sum(count for chain, count in chains.items() if re.match("main.*leaf", chain)), 0.2 * total, chains)

        self.check_each(check, TASKS, "changing")

    @only_in_matrix
    def test_ten_thousand_tasks(self):
        def check(profile):
            chains = self.awaits(profile)
            self.assert_near(chains["main crowd detached rest"] / (10000 * 6000), 0.75, 0.27, chains)

        self.check_each(check, TASKS, "crowd", usual=["attach"], further=[], seconds=6, interpreters=ALL[:1] + ALL[1:][-1:])


class Gevent(PythonTest):
    def test_greenlet_has_its_own_frames_and_none_of_another(self):
        python = "/usr/bin/python3"
        if not shutil.which(python) or self.execute(python, "-c", "import gevent", status=None).returncode:
            self.skipTest("gevent is not installed")

        def check(profile):
            light, heavy = profile.count("py::light", "py::light_inner", "py::spin"), profile.count("py::heavy", "py::heavy_inner", "py::spin")
            self.assertGreater(light + heavy, 0.95 * profile.count("py::spin"), profile.stacks)
            self.assertGreater(light + heavy, 0.3 * profile.total, profile.report)
            self.assert_near(light / (light + heavy), 0.25, 0.1 if self.way == "default" else 0.24, profile.report)
            self.assertGreater(profile.whole_share(), 0.95, profile.report)
            for frames, _ in profile.stacks:
                self.assertLessEqual(len(set(re.findall(r"py::(light|heavy|<module>|Hub\.run)", ";".join(frames)))), 1, frames)

        self.check_each(check, PROGRAMS / "gevent_workers.py", seconds=0.6, options=[], interpreters=[python])


if __name__ == "__main__":
    main()
