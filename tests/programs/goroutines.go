// goroutines SCENARIO SECONDS [COUNT]: goroutines whose waits are known.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

//go:noinline
func receive(channel chan int) { <-channel }

//go:noinline
func send(channel chan int) { channel <- 1 }

//go:noinline
func choose(one, other chan int) {
	select {
	case <-one:
	case <-other:
	}
}

//go:noinline
func lock(mutex *sync.Mutex) { mutex.Lock() }

//go:noinline
func read(file *os.File) { file.Read(make([]byte, 1)) }

//go:noinline
func descend(depth int, channel chan int) {
	if depth == 0 {
		receive(channel)
	} else {
		descend(depth-1, channel)
	}
}

//go:noinline
func shortNap() { time.Sleep(3 * time.Millisecond) }

//go:noinline
func longNap() { time.Sleep(17 * time.Millisecond) }

//go:noinline
func timed(nap func(), sum *time.Duration) {
	start := time.Now()
	nap()
	*sum += time.Since(start)
}

// Each chain has only frames of one colour, and both have the same depth.
type step func()

//go:noinline
func redInner(wait step) { wait() }

//go:noinline
func redOuter(wait step) { redInner(wait) }

//go:noinline
func blueInner(wait step) { wait() }

//go:noinline
func blueOuter(wait step) { blueInner(wait) }

func alternate(wait step) {
	for {
		redOuter(wait)
		blueOuter(wait)
	}
}

func park(count int) {
	var mutex sync.Mutex
	mutex.Lock()
	pipe, end, _ := os.Pipe()
	never := make(chan int)
	for i := 0; i < count; i++ {
		go receive(never)
	}
	go send(make(chan int))
	go choose(never, make(chan int))
	go lock(&mutex)
	go func() { read(pipe); end.Close() }()
	go descend(1000, never)
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	end := time.Now().Add(time.Duration(seconds * float64(time.Second)))
	count := 20
	if len(os.Args) > 3 {
		count, _ = strconv.Atoi(os.Args[3])
	}
	switch os.Args[1] {
	case "park":
		park(count)
	case "naps":
		park(count)
		var short, long time.Duration
		for time.Now().Before(end) {
			timed(shortNap, &short)
			timed(longNap, &long)
		}
		fmt.Printf("short %f\nlong %f\n", short.Seconds(), long.Seconds())
	case "churn":
		runtime.GOMAXPROCS(1)
		// A token goes round, so that each waits for a few microseconds.
		first := make(chan int, 1)
		from := first
		for i := 0; i < count; i++ {
			in, out := from, make(chan int, 1)
			if i == count-1 {
				out = first
			}
			go alternate(func() { out <- <-in })
			from = out
		}
		first <- 1
	}
	runtime.GC()
	time.Sleep(20 * time.Millisecond)
	fmt.Println("ready")
	time.Sleep(time.Until(end))
}
