"""Known call chains, for the given seconds of CPU time.

changing  runs few chains, each for some microseconds.
shares    spends a quarter in light and the rest in heavy, whose first line takes a third of that.
waits     sleeps.
replaced  frees each function before it makes the next, at much the same address."""

import sys
import time
import zlib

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
