// Goroutines that enter the kernel from code which does not keep them in their register: assembly,
// and C. C's thread-local variables also move the word in which Go keeps them.
package main

/*
#include <errno.h>
#include <time.h>

static __thread volatile long naps[40];

static void nap(void) {
  struct timespec left = {.tv_nsec = 2000000};
  while (nanosleep(&left, &left) != 0 && errno == EINTR) {}
  ++naps[0];
}
*/
import "C"

import (
	"crypto/sha256"
	"syscall"
)

// Each page faults when the hash first reads it.
//
//go:noinline
func hash(pages []byte) byte { return sha256.Sum256(pages)[0] }

//go:noinline
func napInC() { C.nap() }

func main() {
	for i := 0; i < 10; i++ {
		done := make(chan bool)
		go func() {
			pages, _ := syscall.Mmap(-1, 0, 16<<12, syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE)
			hash(pages)
			napInC()
			done <- true
		}()
		<-done
	}
}
