package main

import (
	"fmt"
	"sync"
)

//go:noinline
func leaf(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += i * i % 7
	}
	return
}

//go:noinline
func caller(results []int, at int, group *sync.WaitGroup) {
	results[at] = leaf(150000000)
	group.Done()
}

func main() {
	var group sync.WaitGroup
	results := make([]int, 2)
	for at := range results {
		group.Add(1)
		go caller(results, at, &group)
	}
	group.Wait()
	fmt.Println(results)
}
