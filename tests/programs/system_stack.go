// Spends its time on the thread's own stack, in the way that its argument names, for two callers. Each way has a
// twin that only the other caller uses, with frames of the same sizes.
package main

/*
#include <stdlib.h>
#include <unistd.h>

extern void back(long);

#define SPIN(rounds) for (long i = 0; i < rounds; i++) __asm__ volatile("")
#define TWINS(name, body) \
	__attribute__((noipa)) static void name##_a(long rounds) { body; __asm__ volatile(""); } \
	__attribute__((noipa)) static void name##_b(long rounds) { body; __asm__ volatile(""); }

TWINS(keeps_fp, SPIN(rounds))
TWINS(spoils_fp, __asm__ volatile("mov %0, %%rbp; 1: dec %%rbp; jnz 1b" : : "r"(rounds) : "rbp"))
TWINS(sleeps, usleep(rounds))
TWINS(calls_back, back(rounds))
*/
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

type node struct{ next [4]*node }

var kept [1 << 14]*node
var large []byte

//export back
func back(rounds C.long) { spin(int(rounds)) }

//go:noinline
func spin(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i ^ sum>>3
	}
	return
}

//go:noinline
func allocate() {
	for i := range kept {
		kept[i] = &node{}
		if i%64 == 0 {
			large = make([]byte, 40000)
		}
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 1000; i++ {
		time.Now()
	}
}

//go:noinline
func callerA(way string) {
	switch way {
	case "brief":
		C.keeps_fp_a(100000)
	case "spoilt":
		C.spoils_fp_a(100000)
	case "long":
		C.spoils_fp_a(1200000000)
	case "sleep":
		C.sleeps_a(100000)
	case "callback":
		C.calls_back_a(100000)
	case "clock":
		readClock()
	case "garbage":
		allocate()
	}
}

//go:noinline
func callerB(way string) {
	switch way {
	case "brief":
		C.keeps_fp_b(100000)
	case "spoilt":
		C.spoils_fp_b(100000)
	case "long":
		C.spoils_fp_b(1200000000)
	case "sleep":
		C.sleeps_b(100000)
	case "callback":
		C.calls_back_b(100000)
	case "clock":
		readClock()
	case "garbage":
		allocate()
	}
}

func main() {
	runtime.LockOSThread()
	length, _ := time.ParseDuration(os.Args[2] + "s")
	fmt.Println("ready")
	for start := time.Now(); time.Since(start) < length; {
		callerA(os.Args[1])
		callerB(os.Args[1])
	}
}
