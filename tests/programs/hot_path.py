"""Spends its time in outer > middle > leaf, half of it in a forked child if asked."""

import os
import sys
import time


def leaf():
    return sum(i * i for i in range(20000))


def middle():
    return leaf() + 1


def wait_a_while():
    time.sleep(0.3)


def outer(seconds):
    child = os.fork() if "fork" in sys.argv else None
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        middle()
    if child == 0:
        os._exit(0)
    wait_a_while()


outer(float(sys.argv[1]))
print("options", [name for name in os.environ if "PERF" in name])
