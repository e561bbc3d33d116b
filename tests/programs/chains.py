"""Known call chains, for the given seconds of CPU time.

changing  runs few chains, each for some microseconds.
shares    spends a quarter in light and the rest in heavy, whose first line takes a third of that.
lines     has three lines with the shares that they state.
brief     spends a quarter in once and the rest in thrice, in calls of about a microsecond.
waits     sleeps.
replaced  frees each function before it makes the next, at much the same address."""

import sys
import time
import zlib
from itertools import repeat

DATA = bytes(8000)


def spin(count):
    while count:
        count -= 1


def checksum():
    return zlib.crc32(DATA)


def left_inner():
    spin(60)


def left():
    left_inner()
    checksum()


def key(item):
    spin(20)
    return item


def items():
    for item in range(3):
        spin(10)
        yield item


def right_inner():
    return sorted(items(), key=key)


def right():
    right_inner()


def changing():
    for _ in range(200):
        left()
        right()


def light():
    spin(30000)


def heavy():
    spin(30000)
    spin(60000)


def shares():
    light()
    heavy()


def lines():
    for _ in repeat(None, 10000): pass  # 1 of 6
    for _ in repeat(None, 20000): pass  # 2 of 6
    for _ in repeat(None, 30000): pass  # 3 of 6


def once():
    spin(60)


def thrice():
    spin(60)


def brief():
    for _ in range(300):
        once()
        thrice()
        thrice()
        thrice()


def waits():
    time.sleep(60)


def run_even(function):
    function()


def run_odd(function):
    function()


def replaced():
    for name, run in (("even", run_even), ("odd", run_odd)):
        scope = {}
        exec(f"def {name}():\n for _ in range(400000): pass", scope)
        run(scope[name])
        scope.clear()


def main():
    work = globals()[sys.argv[1]]
    print("ready", flush=True)
    end = time.process_time() + float(sys.argv[2])
    while time.process_time() < end:
        work()


main()
