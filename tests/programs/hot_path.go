// Spends its time in outer > middle > leaf.
package main

import (
	"fmt"
	"os"
	"time"
)

//go:noinline
func leaf() (sum int) {
	for i := 0; i < 200000; i++ {
		sum += i ^ sum>>3
	}
	return
}

//go:noinline
func middle() int { return leaf() + 1 }

//go:noinline
func outer(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		middle()
	}
}

func main() {
	length, err := time.ParseDuration(os.Args[1] + "s")
	if err != nil {
		panic(err)
	}
	outer(length)
	fmt.Println("result", middle())
}
