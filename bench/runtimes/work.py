"""Calls, allocation and a hash table, as in the other three."""


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


table = {}
for i in range(150000):
    table[f"key{i % 5000}"] = fibonacci(8 + i % 3)
