// Goroutines that stand still. It prints "ready" once they do.
package main

import (
	"fmt"
	"os"
	"sync"
	"time"
)

//go:noinline
func consume(jobs chan int) { <-jobs }

//go:noinline
func update(mutex *sync.Mutex) { mutex.Lock() }

//go:noinline
func readConfig() { _, _ = os.Stdin.Read(make([]byte, 1)) }

func main() {
	var mutex sync.Mutex
	mutex.Lock()
	go update(&mutex)
	jobs := make(chan int)
	for i := 0; i < 100; i++ {
		go consume(jobs)
	}
	time.Sleep(200 * time.Millisecond)
	fmt.Println("ready")
	readConfig()
}
