"""Threads whose names and whose turns with the GIL are known. Usage: python_threads.py SCENARIO SECONDS"""

import hashlib
import sys
import threading
import time


def spin(seconds):
    stop = time.monotonic() + seconds
    while time.monotonic() < stop:
        sum(range(500))


def work():
    stop = time.monotonic() + float(sys.argv[2])
    while time.monotonic() < stop:
        spin(0.002)
        time.sleep(0.002)


class Crowded(threading.Thread):
    """It has more attributes than fit beside an object."""

    def run(self):
        for i in range(300):
            setattr(self, f"attribute{i}", i)
        work()


def with_dict():
    vars(threading.current_thread())
    work()


def renamed():
    spin(0.02)
    threading.current_thread().name = "renamed"
    work()


def names():
    return [threading.Thread(target=work, name="a name of more than fifteen bytes"), threading.Thread(target=work, name="größe 函数"),
            Crowded(name="crowded"), threading.Thread(target=with_dict, name="with dict"), threading.Thread(target=renamed, name="first name")]


def hog():
    while time.monotonic() < end:
        sum(range(2000))


def victim():
    while time.monotonic() < end:
        time.sleep(0.001)


def contended():
    return [threading.Thread(target=hog, name="hog"), threading.Thread(target=victim, name="victim")]


def holder():
    held = 0
    while (began := time.monotonic()) < end:
        spin(0.02)
        held += time.monotonic() - began
        time.sleep(0.02)
    print("held", held)


def hasher():
    """It computes all the time, but without the GIL."""
    block = bytes(20_000_000)
    while time.monotonic() < end:
        hashlib.sha256(block)


def holding():
    return [threading.Thread(target=holder, name="holder"), threading.Thread(target=hasher, name="hasher")]


end = time.monotonic() + float(sys.argv[2])
threads = globals()[sys.argv[1]]()
for thread in threads:
    thread.start()
print("ready", flush=True)
for thread in threads:
    thread.join()
