// Each function waits for at least 20 ms, in a way of its own. With an argument the program obeys
// lines instead: "switch" keeps its scheduler busy, and any other makes it sleep.
package main

import (
	"bufio"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const pause = 20 * time.Millisecond

// Calls `wake` once the caller has been waiting for the length of a pause.
func later(wake func()) {
	go func() {
		time.Sleep(pause)
		wake()
	}()
}

//go:noinline
func sleep() { time.Sleep(pause) }

//go:noinline
func receive() {
	values := make(chan int)
	later(func() { values <- 1 })
	<-values
}

//go:noinline
func choose() {
	values := make(chan int)
	later(func() { values <- 1 })
	select {
	case <-values:
	case <-make(chan int):
	}
}

//go:noinline
func lock() {
	var mutex sync.Mutex
	mutex.Lock()
	later(mutex.Unlock)
	mutex.Lock()
}

//go:noinline
func read() {
	reader, writer, _ := os.Pipe()
	later(func() { writer.Close() })
	reader.Read(make([]byte, 1))
}

// The goroutine keeps its thread, which blocks in the kernel.
//
//go:noinline
func block() {
	left := syscall.NsecToTimespec(int64(pause))
	for syscall.Nanosleep(&left, &left) != nil {
	}
}

// The goroutine could run, but another has the only processor.
//
//go:noinline
func yield() {
	done := make(chan bool, 1)
	go func() {
		for start := time.Now(); time.Since(start) < pause; {
		}
		done <- true
	}()
	for len(done) == 0 {
		runtime.Gosched()
	}
}

func switchFlatOut() {
	there, back := make(chan int), make(chan int)
	go func() {
		for value := range there {
			back <- value
		}
	}()
	for i := 0; i < 300000; i++ {
		there <- i
		<-back
	}
}

func main() {
	// With one processor, a goroutine that is started runs only when its parent waits.
	runtime.GOMAXPROCS(1)
	if len(os.Args) == 1 {
		for _, wait := range []func(){sleep, receive, choose, lock, read, block, yield} {
			wait()
		}
		return
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); os.Stdout.WriteString("done\n") {
		if lines.Text() == "switch" {
			switchFlatOut()
		} else {
			sleep()
		}
	}
}
