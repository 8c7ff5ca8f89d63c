// 50 goroutines are inside waits() at once.
package main

import "sync"

//go:noinline
func waits(all *sync.WaitGroup) {
	all.Done()
	all.Wait()
}

func main() {
	var inside, finished sync.WaitGroup
	inside.Add(50)
	finished.Add(50)
	for n := 0; n < 50; n++ {
		go func() { waits(&inside); finished.Done() }()
	}
	finished.Wait()
}
