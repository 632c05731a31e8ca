// The part that all generated Go programs share.
//
// Each goroutine has a log. A function notes its own entry, and its caller notes its return. The
// logs are printed at the end, one to a line, sorted so that their order does not depend on the
// scheduler.
package main

import (
	"crypto/sha256"
	"os"
	"runtime"
	"sort"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type word = uint64

type log struct {
	depth int
	text  []byte
}

var (
	finished   []string
	finishing  sync.Mutex
	goroutines sync.WaitGroup
	contended  sync.Mutex
	nowhere    *word
)

func (l *log) note(mark byte, number int) {
	l.text = strconv.AppendInt(append(l.text, ' ', mark), int64(number), 10)
}

// It returns the depth of the new call.
func (l *log) enter(function int) int {
	l.note('+', function)
	l.depth++
	return l.depth
}

func (l *log) returned(result word) word {
	l.depth--
	l.note('-', l.depth)
	return result
}

// The calls that lie deeper than this have ended without a return.
func (l *log) unwindTo(depth int) {
	l.depth = depth
	l.note('!', depth)
}

func (l *log) finish() {
	l.unwindTo(0)
	finishing.Lock()
	finished = append(finished, string(l.text))
	finishing.Unlock()
}

type function func(*log, word) word

// The result is 0 if the goroutine leaves by runtime.Goexit.
func spawn(root function, x word, results chan word) chan word {
	goroutines.Add(1)
	go func() {
		var l log
		var result word
		defer goroutines.Done()
		defer func() { results <- result }()
		defer l.finish()
		result = l.returned(root(&l, x))
	}()
	return results
}

func sleep(l *log, microseconds time.Duration) {
	l.note('s', 0)
	time.Sleep(microseconds * time.Microsecond)
}

func askParent(l *log) {
	l.note('p', 0)
	syscall.Getppid()
}

// The hash is in assembly that uses the goroutine's register, and its input is yet to be paged in.
func hashFreshPages(pages int) word {
	memory, _ := syscall.Mmap(-1, 0, pages<<12, syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	defer syscall.Munmap(memory)
	return word(sha256.Sum256(memory)[0])
}

func passThroughPipe(x word) word {
	reader, writer, _ := os.Pipe()
	defer reader.Close()
	go func() {
		writer.Write([]byte{byte(x)})
		writer.Close()
	}()
	var received [1]byte
	reader.Read(received[:])
	return word(received[0])
}

func contend() {
	contended.Lock()
	runtime.Gosched()
	contended.Unlock()
}

func run(root function, processors int) {
	runtime.GOMAXPROCS(processors)
	var l log
	result := l.returned(root(&l, 1))
	l.finish()
	goroutines.Wait()
	sort.Strings(finished)
	output := strconv.FormatUint(result, 10) + "\n"
	for _, line := range finished {
		output += line + "\n"
	}
	os.Stdout.WriteString(output)
}
