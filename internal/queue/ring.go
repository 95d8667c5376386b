// Package queue holds the work and completion queues of the software providers. Queues take
// memory as they fill and keep it, so an idle one is small and a busy one allocates nothing.
// The caller serialises all use of a queue.
package queue

// Ring is a first-in, first-out queue whose entries keep their index for as long as they are in
// it. The zero value is empty.
type Ring[T any] struct {
	slots      []T // The length is a power of two.
	head, tail uint64
}

// Head returns the index of the oldest entry.
func (r *Ring[T]) Head() uint64 { return r.head }

// Tail returns the index that the next entry will have.
func (r *Ring[T]) Tail() uint64 { return r.tail }

// Len returns the number of entries.
func (r *Ring[T]) Len() int { return int(r.tail - r.head) }

// At returns the entry with index i. The pointer is good until the next Push.
func (r *Ring[T]) At(i uint64) *T { return &r.slots[i&uint64(len(r.slots)-1)] }

// Front returns the oldest entry.
func (r *Ring[T]) Front() *T { return r.At(r.head) }

// Pop removes the oldest entry.
func (r *Ring[T]) Pop() { r.head++ }

// Clear removes every entry.
func (r *Ring[T]) Clear() { r.head = r.tail }

// Push adds an entry and returns it, holding whatever its slot held last.
func (r *Ring[T]) Push() *T {
	if int(r.tail-r.head) == len(r.slots) {
		r.grow()
	}
	r.tail++
	return &r.slots[(r.tail-1)&uint64(len(r.slots)-1)]
}

func (r *Ring[T]) grow() {
	old := *r
	r.slots = make([]T, max(2, 2*len(old.slots)))
	for i := r.head; i != r.tail; i++ {
		*r.At(i) = *old.At(i)
	}
}
