"""Two greenlets that take turns through gevent's hub, one with three times the work. Usage: gevent_workers.py SECONDS"""

from gevent import monkey

monkey.patch_all()

import sys
import time

import gevent


def spin(count):
    for _ in range(count):
        pass


def light_inner(_):
    spin(20000)
    time.sleep(0)


def light():
    for _ in range(rounds):
        sorted([0], key=light_inner)


def heavy_inner():
    spin(60000)
    time.sleep(0)


def heavy():
    for _ in range(rounds):
        heavy_inner()


rounds = int(600 * float(sys.argv[1]))
print("ready", flush=True)
gevent.joinall([gevent.spawn(light), gevent.spawn(heavy)])
