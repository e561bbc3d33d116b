"""What the checks in the guest share. Run by itself, it runs the tests that its arguments name, such as machine.Cgroup."""

import pathlib
import subprocess
import sys
import unittest
from typing import Any

from results import tell
from support import SONDE, Profile, Test, build, wait_until


class GuestTest(Test):
    def start_sleepers(self, **options: Any) -> subprocess.Popen[str]:
        """One thread is in keep_busy, and another in wait_forever."""
        process = self.start(build("sleepers.c"), 1, 600, **options)
        wait_until(lambda: len(list(pathlib.Path(f"/proc/{process.pid}/task").iterdir())) == 2)
        return process

    def try_record(self, *options: object, **run_options: Any) -> Profile | str:
        """Gives sonde's message if it refuses, which must leave no log."""
        log = self.fresh_log()
        result = self.sonde("record", "-o", log, *options, status=None, **run_options)
        self.assertIn(result.returncode, (0, 125), result.stderr)
        self.assertEqual(log.exists(), not result.returncode, result.stderr)
        return result.stderr if result.returncode else Profile(self, log)

    def start_recorder(self, *options: object, **run_options: Any) -> subprocess.Popen[str]:
        recorder = self.start(SONDE, "record", "-o", "profile.sonde", *options, **run_options)
        self.assertIn("Ctrl-C", recorder.stderr.readline())
        return recorder

    def stop_recorder(self, recorder: subprocess.Popen[str]) -> Profile:
        recorder.terminate()
        self.finish(recorder)
        return Profile(self, "profile.sonde")


def run_tests(*names: str, group: str = "") -> bool:
    """A group gets a row in the table."""
    result = unittest.TextTestRunner(verbosity=2).run(unittest.defaultTestLoader.loadTestsFromNames(names))
    if group:
        failed = {getattr(test, "test_case", test).id() for test, _ in result.errors + result.failures}
        skipped_tests = [test for test, _ in result.skipped if not hasattr(test, "test_case")]
        run = result.testsRun - len(skipped_tests)
        tell(group=group, passed=run - len(failed), run=run, skipped=len(result.skipped))
    return result.wasSuccessful() and result.testsRun > 0


if __name__ == "__main__":
    sys.exit(not run_tests(*sys.argv[1:]))
