// Go passes values in other registers than C, and its strings have no end mark.
package main

var sink int

//go:noinline
func greet(count int, name string, flag bool) int {
	sink += len(name)
	if flag {
		return count * 2
	}
	return 0
}

//go:noinline
func split(items []int, ratio float64, last int32) (head string, size int) {
	return "headless"[:len(items)], int(last) + int(ratio)
}

// Its frames are large, so that the stack grows between its entry and its body.
//
//go:noinline
func deep(level int) int {
	var pad [512]int
	pad[level] = level
	if level == 0 {
		return 0
	}
	return deep(level-1) + pad[level]
}

func main() {
	sink += greet(21, "gopher and more"[:6], true)
	head, size := split(make([]int, 4), 1, -7)
	sink += len(head) + size
	done := make(chan int)
	go func() { done <- deep(20) }()
	sink += <-done
}
