// Allocates, sorts, reads the clock and makes system calls on several goroutines, so that the
// runtime collects garbage, grows stacks and switches to its own.
package main

import (
	"os"
	"sort"
	"strconv"
	"sync"
	"time"
)

type node struct{ left, right *node }

func grow(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{grow(depth - 1), grow(depth - 1)}
}

func work(done *sync.WaitGroup) {
	defer done.Done()
	words := make([]string, 2000)
	for i := range words {
		words[i] = strconv.Itoa(time.Now().Nanosecond())
	}
	sort.Strings(words)
	grow(13)
	for i := 0; i < 100; i++ {
		os.Stat("/")
	}
}

func main() {
	length, _ := time.ParseDuration(os.Args[1])
	for end := time.Now().Add(length); time.Now().Before(end); {
		var done sync.WaitGroup
		for i := 0; i < 4; i++ {
			done.Add(1)
			go work(&done)
		}
		done.Wait()
	}
}
