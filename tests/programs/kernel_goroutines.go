// Goroutines that make system calls as they move between threads.
package main

import (
	"runtime"
	"sync"
	"syscall"
)

//go:noinline
func askParent() int {
	runtime.Gosched()
	return syscall.Getppid() + 1
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for j := 0; j < 50; j++ {
				askParent()
			}
		}()
	}
	group.Wait()
}
