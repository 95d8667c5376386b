package queue_test

import (
	"testing"

	"github.com/weft/weft/internal/queue"
)

// FuzzRing pushes, pops and clears. Each entry holds its own index, which it must keep.
func FuzzRing(f *testing.F) {
	f.Add([]byte{0, 0, 2, 0, 0, 2, 0, 0, 0, 0, 255, 0, 2, 2})
	f.Fuzz(func(t *testing.T, steps []byte) {
		var r queue.Ring[uint64]
		var head, tail uint64
		for _, step := range steps {
			switch {
			case step == 255:
				r.Clear()
				head = tail
			case step%3 < 2:
				*r.Push() = tail
				tail++
			case head < tail:
				r.Pop()
				head++
			}
			if r.Head() != head || r.Tail() != tail || r.Len() != int(tail-head) || head < tail && *r.Front() != head {
				t.Fatalf("the ring runs from %d to %d, want %d to %d", r.Head(), r.Tail(), head, tail)
			}
			for i := head; i < tail; i++ {
				if *r.At(i) != i {
					t.Fatalf("entry %d holds %d", i, *r.At(i))
				}
			}
		}
	})
}
