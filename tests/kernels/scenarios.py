"""The scenarios of test_undisturbed.py, which check themselves. The guest is too slow for that suite's rate."""

from checks import GuestTest
from support import build, printed_numbers

PROGRAMS = [["own_signals.c", "-Wl,-z,now"], ["own_process.c"], ["behind_libc.c", "-Wl,-z,now"]]
LEFT_OUT = {"survives_stack_overflow": "the emulator takes many periods to copy a full stack"}


class Scenarios(GuestTest):
    def test_each_with_each_clock(self) -> None:
        for program in (build(*words) for words in PROGRAMS):
            for name in self.execute(program).stdout.split():
                for label, setting in self.each_setting():
                    with self.subTest(name, profiler=label):
                        if name in LEFT_OUT:
                            self.skipTest(LEFT_OUT[name])
                        profile = self.record(program, name, env={"SONDE_CLOCK": "perf-sigio"}, timeout=20, **setting)
                        expected = 1000 * printed_numbers(profile.stdout)["checkpoint"]
                        self.assert_near(profile.count("checkpoint"), expected, 0.15 * expected + (40 if "without_perf" in setting else 5))
