// Goroutines that call C and collect garbage. The runtime stops them with signals, on small stacks.
package main

// static int square(int n) { return n * n; }
import "C"

import (
	"fmt"
	"runtime"
	"time"
)

func main() {
	const goroutines, rounds = 8, 5
	results := make(chan *int)
	for n := 1; n <= goroutines; n++ {
		go func(n int) {
			for round := 0; round < rounds; round++ {
				square := int(C.square(C.int(n)))
				runtime.GC()
				time.Sleep(time.Millisecond)
				results <- &square
			}
		}(n)
	}
	total := 0
	for count := 0; count < goroutines*rounds; count++ {
		total += *<-results
	}
	fmt.Println("total", total)
}
