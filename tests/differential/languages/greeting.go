// With no argument it greets a client, and meanwhile copies its input until that ends. With the
// name of a host, it is that host's client.
package main

import "C"

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"syscall"
	"time"
)

const port = ":7000"

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func serve(name string) {
	listener, err := net.Listen("tcp4", port)
	check(err)
	connection, err := listener.Accept()
	check(err)
	own, peer := connection.LocalAddr().(*net.TCPAddr), connection.RemoteAddr().(*net.TCPAddr)
	fmt.Fprintln(connection, name, "at", own.IP, "greets", peer.IP)
	check(connection.Close())
}

func ask(name, server string) {
	connection, err := net.Dial("tcp4", server+port)
	for errors.Is(err, syscall.ECONNREFUSED) {
		// The server does not listen yet.
		time.Sleep(10 * time.Millisecond)
		connection, err = net.Dial("tcp4", server+port)
	}
	check(err)
	greeting, err := io.ReadAll(connection)
	check(err)
	fmt.Printf("%s hears: %s", name, greeting)
}

func main() {
	// Go then reads /etc/hosts itself, whatever the machine's nsswitch.conf says.
	net.DefaultResolver.PreferGo = true
	name, err := os.Hostname()
	check(err)
	if len(os.Args) == 1 {
		go serve(name)
		_, err := io.Copy(os.Stdout, os.Stdin)
		check(err)
	} else {
		ask(name, os.Args[1])
	}
}
