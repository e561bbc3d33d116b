// Writes cpu.pprof, in which heavy does three times the work of light under a label, and heap.pprof, in which
// kept and dropped have each allocated 300 blocks of 64 KiB, and 100 of the former are live.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
)

var blocks [100][]byte
var sink []byte
var sum int

func spin(rounds int) {
	for i := 0; i < rounds; i++ {
		sum += i ^ sum>>3
	}
}

//go:noinline
func heavy() { spin(150000000) }

//go:noinline
func light() { spin(50000000) }

//go:noinline
func kept(i int) { blocks[i] = make([]byte, 65536) }

//go:noinline
func dropped() { sink = make([]byte, 65536) }

func main() {
	runtime.MemProfileRate = 1
	for i := 0; i < 300; i++ {
		kept(i % 100)
		dropped()
	}
	sink = nil
	runtime.GC()
	runtime.GC()
	heap, _ := os.Create("heap.pprof")
	pprof.WriteHeapProfile(heap)
	cpu, _ := os.Create("cpu.pprof")
	pprof.StartCPUProfile(cpu)
	heavy()
	pprof.Do(context.Background(), pprof.Labels("thread", "second"), func(context.Context) { light() })
	pprof.StopCPUProfile()
}
