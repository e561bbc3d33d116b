<?php
// Calls, allocation and a hash table, as in work.py.

function fibonacci(int $n): int
{
    return $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2);
}

$table = [];
while (fgets(STDIN)) {
    for ($i = 0; $i < 12000; $i++) {
        $table["key" . $i % 5000] = fibonacci(8 + $i % 3);
    }
    echo "done\n";
}
