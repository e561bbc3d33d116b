// Spends its time in a function that is too large to be inlined without a profile.
package main

import "fmt"

var sink int

func large(n int) int {
	for i := 0; i < 3; i++ {
		n = n*31 + n>>3 ^ n<<5 + n%7 + n%11 + n%13 + n/17 + n/19
		n = n*37 + n>>4 ^ n<<6 + n%23 + n%29 + n%31 + n/41 + n/43
		n = n*41 + n>>5 ^ n<<7 + n%47 + n%53 + n%59 + n/61 + n/67
	}
	return n
}

func main() {
	for i := 0; i < 4000000; i++ {
		sink += large(i)
	}
	fmt.Println(sink != 0)
}
