// Spends three quarters of its work in one function and a quarter in another, in goroutines, and makes garbage.
package main

import (
	_ "os/user" // makes it dynamically linked
	"sync"
)

var sink []byte

//go:noinline
func spin(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i ^ sum>>3
	}
	return
}

//go:noinline
func threeQuarters() int { return spin(300000) + 1 }

//go:noinline
func oneQuarter() int { return spin(100000) + 1 }

func worker(done *sync.WaitGroup) {
	for i := 0; i < 1500; i++ {
		sink = make([]byte, 20000+(threeQuarters()+oneQuarter())&1)
	}
	done.Done()
}

func main() {
	var done sync.WaitGroup
	done.Add(2)
	go worker(&done)
	go worker(&done)
	done.Wait()
}
