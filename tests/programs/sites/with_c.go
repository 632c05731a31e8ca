// A Go program that uses cgo, so that an external linker puts C code ahead of Go's. For each line
// of its input it does some work, and prints how many leaves there have been. "s" spins for a while.
package main

import "C"

import (
	"strconv"
	"syscall"
)

var leaves, laps int

//go:noinline
func leaf() { leaves++ }

//go:noinline
func work() {
	leaf()
	leaf()
}

//go:noinline
func spin() {
	for i := 0; i < 200_000_000; i++ {
		laps += i
	}
}

func main() {
	letter := make([]byte, 1)
	for {
		count, err := syscall.Read(0, letter)
		switch {
		case err == syscall.EINTR:
		case count != 1:
			return
		case letter[0] == 's':
			spin()
		case letter[0] == '\n':
			work()
			syscall.Write(1, []byte(strconv.Itoa(leaves)+"\n"))
		}
	}
}
