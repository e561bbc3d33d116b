"""A greenlet that starts beneath sorted(), and then computes while its parent is beneath other frames."""

import sys
import time

from greenlet import getcurrent, greenlet


def compute(_):
    while True:
        parent.switch()
        pow(3, 1 << 3000, (1 << 1279) - 1)


parent, child = getcurrent(), greenlet(compute)
sorted([0], key=child.switch)
print("ready", flush=True)
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    max([0], key=child.switch)
