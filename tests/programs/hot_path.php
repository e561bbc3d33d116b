<?php
// Spends its time in outer > middle > leaf.

function leaf()
{
    for ($i = $sum = 0; $i < 20000; $i++) {
        $sum += $i * $i;
    }
    return $sum;
}

function middle() { return leaf() + 1; }

function outer(float $seconds)
{
    for ($end = microtime(true) + $seconds; microtime(true) < $end;) {
        middle();
    }
}

outer($argv[1]);
