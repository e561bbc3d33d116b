"""Calls, allocation and a hash table. For each line of input, it does a fixed amount of that and says so."""

import sys


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


table = {}
for _ in sys.stdin:
    for i in range(6000):
        table[f"key{i % 5000}"] = fibonacci(8 + i % 3)
    print("done", flush=True)
