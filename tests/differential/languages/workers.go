// What workers.py does. It links C, as a program that uses libibverbs must.
package main

import "C"

import (
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(connection net.Conn) {
	defer connection.Close()
	question := make([]byte, 1)
	for {
		if _, err := connection.Read(question); err != nil {
			return
		}
		must(connection.Write([]byte{2 * question[0]}))
	}
}

func main() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var lock sync.Mutex
	var workers sync.WaitGroup
	total, order := 0, ""
	work := func(worker int) {
		defer workers.Done()
		connection := must(net.Dial("tcp", listener.Addr().String()))
		defer connection.Close()
		ticker := time.NewTicker(2 * time.Millisecond)
		defer ticker.Stop()
		answer := make([]byte, 1)
		for turn := 0; turn < 5; turn++ {
			<-ticker.C
			must(connection.Write([]byte{byte(10*worker + turn)}))
			must(connection.Read(answer))
			lock.Lock()
			total += int(answer[0])
			order += fmt.Sprint(worker)
			lock.Unlock()
		}
	}
	for worker := 0; worker < 3; worker++ {
		workers.Add(1)
		go work(worker)
		go serve(must(listener.Accept()))
	}
	workers.Wait()
	fmt.Println("total", total)

	unanswered := must(net.Dial("tcp", listener.Addr().String()))
	unanswered.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
	if _, err := unanswered.Read(make([]byte, 1)); os.IsTimeout(err) {
		fmt.Println("timed out")
	}
	listener.Close()
	fmt.Println("order", order)
}
