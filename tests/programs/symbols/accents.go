package main

//go:noinline
func größe(n int) int { return n + 1 }

type Größe struct{ n int }

//go:noinline
func (g *Größe) 計算() int { return g.n * 2 }

func main() { println((&Größe{größe(1)}).計算()) }
