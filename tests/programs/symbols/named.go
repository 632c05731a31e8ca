// A Go program with a method, and a function whose name ends like a cold part's.
package main

import "os"

type box struct{ size int }

//go:noinline
func (b *box) grow() { b.size++ }

//go:noinline
func cold(b *box) int {
	b.grow()
	return b.size
}

func main() { os.Exit(cold(&box{-1})) }
