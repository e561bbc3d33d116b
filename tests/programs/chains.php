<?php
// Known call chains, as in chains.py.

function spin($count)
{
    while ($count) {
        $count--;
    }
}

function checksum()
{
    static $data;
    return gzdeflate($data ??= str_repeat("a", 200), 1);
}

function left_inner() { spin(3000); }

function left()
{
    left_inner();
    checksum();
}

function key_of($item)
{
    spin(1000);
    return $item;
}

function items()
{
    for ($item = 0; $item < 3; $item++) {
        spin(500);
        yield $item;
    }
}

function right_inner() { return array_map("key_of", iterator_to_array(items())); }

function right() { right_inner(); }

function changing()
{
    for ($i = 0; $i < 200; $i++) {
        left();
        right();
    }
}

function light() { spin(300000); }

function heavy()
{
    spin(300000);
    spin(600000);
}

function shares()
{
    light();
    heavy();
}

function lines()
{
    for ($i = 0; $i < 100000; $i++); // 1 of 6
    for ($i = 0; $i < 200000; $i++); // 2 of 6
    for ($i = 0; $i < 300000; $i++); // 3 of 6
}

function once() { spin(300); }

function thrice() { spin(300); }

function brief()
{
    for ($i = 0; $i < 300; $i++) {
        once();
        thrice();
        thrice();
        thrice();
    }
}

function waits() { sleep(60); }

class Closures
{
    static function even() { (function () { spin(2000); })(); }

    static function odd() { (fn() => spin(2000))(); }
}

function closures()
{
    for ($i = 0; $i < 200; $i++) {
        Closures::even();
        Closures::odd();
    }
}

function cpu_time()
{
    $usage = getrusage();
    return $usage["ru_utime.tv_sec"] + $usage["ru_utime.tv_usec"] / 1e6;
}

function main($work, $seconds)
{
    echo "ready\n";
    $end = cpu_time() + $seconds;
    while (cpu_time() < $end) {
        $work();
    }
}

main($argv[1], $argv[2]);
