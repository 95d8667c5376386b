package queue

import (
	"fmt"

	"github.com/weft/weft/verbs"
)

// SGL is a work request's own copy of its scatter/gather list.
type SGL struct {
	one  [1]verbs.SGE
	many []verbs.SGE // Stays with the queue's slot, to be used again.
	n    int
}

// Entries returns the list.
func (s *SGL) Entries() []verbs.SGE {
	if s.n <= 1 {
		return s.one[:s.n]
	}
	return s.many[:s.n]
}

// Only returns the list's entry, and whether it has exactly one.
func (s *SGL) Only() (*verbs.SGE, bool) { return &s.one[0], s.n == 1 }

// set copies list, and returns its length in bytes.
func (s *SGL) set(list []verbs.SGE, most int) uint64 {
	if s.n = len(list); s.n == 1 {
		s.one[0] = list[0]
		return uint64(list[0].Length)
	}
	if s.n > 1 && s.many == nil {
		s.many = make([]verbs.SGE, most)
	}
	return length(s.many[:copy(s.many, list)])
}

func length(list []verbs.SGE) (n uint64) {
	for i := range list {
		n += uint64(list[i].Length)
	}
	return n
}

func errTooManyEntries(n int, limit string, most int) error {
	return fmt.Errorf("%w: the SGL has %d entries, and the queue pair's %s is %d", verbs.ErrInvalid, n, limit, most)
}
