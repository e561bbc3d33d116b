"""The child of a fork has to finish, and the JIT has to stay as the user set it."""
import os
import sys


def work():
    return sum(i * i for i in range(1_000_000))


work()
child = os.fork()
if child == 0:
    work()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
print("JIT", hasattr(sys, "_jit") and sys._jit.is_enabled())
