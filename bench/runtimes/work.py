"""Calls, allocation and a hash table, as in the others."""

import time


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


table, start = {}, time.monotonic()
for i in range(150000):
    table[f"key{i % 5000}"] = fibonacci(8 + i % 3)
print("seconds", time.monotonic() - start)
