package transport_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"

	"github.com/weft/weft/internal/memory"
	"github.com/weft/weft/verbs"
)

const (
	// blank fills all memory that holds no message. No message contains it.
	blank = 0xee

	arenaSize = 16 << 20
	maxLength = 32 << 10
)

var (
	blanks = bytes.Repeat([]byte{blank}, 4*maxLength)
	noise  = func() []byte {
		b, r := make([]byte, 4*maxLength), rand.New(rand.NewPCG(1, 1))
		for i := range b {
			b[i] = byte(r.IntN(blank))
		}
		return b
	}()
)

// buffers is the memory of both hosts. A run that passes leaves it blank.
type buffers [2][]byte

// arena is one host's registered memory, handed out in spans with guard bytes between them.
//
// The program blanks a span as soon as verbs lets it reuse that span. So a late read of a source
// sends the wrong bytes, and a stray or repeated store shows when the run ends.
type arena struct {
	w      *world
	region *memory.Region
	used   int
}

func newArena(w *world, table *memory.Table, buffer *[]byte) arena {
	if *buffer == nil {
		*buffer = bytes.Repeat([]byte{blank}, arenaSize)
	}
	region := memory.NewRegion(domain, *buffer, verbs.LocalWrite|verbs.RemoteAll)
	w.must(table.Add(region))
	return arena{w: w, region: region}
}

type span struct {
	verbs.SGE
	bytes []byte
}

func (a *arena) take(n, align int) span {
	at := (a.used + a.w.between(8, 24)) &^ (align - 1)
	a.used = at + n
	return span{verbs.SGE{Addr: a.region.Addr + uint64(at), Length: uint32(n), LKey: a.region.Key}, a.region.Bytes[at:a.used]}
}

// scatter takes n bytes in up to most spans, some of which may be empty.
func (a *arena) scatter(n, most int) (list spans) {
	for range pick(a.w, 0, a.w.random.IntN(most)) {
		part := a.w.between(0, n)
		list, n = append(list, a.take(part, 1)), n-part
	}
	return append(list, a.take(n, 1))
}

func (a *arena) checkBlank() error {
	for at := 0; at < a.used+int(verbs.MaxMTU); at += maxLength {
		if part := a.region.Bytes[at:][:maxLength]; !bytes.Equal(part, blanks[:maxLength]) {
			return fmt.Errorf("byte %d of memory changed outside the life of any request", at+mismatch(part, blanks))
		}
	}
	return nil
}

func mismatch(a, b []byte) (i int) {
	for a[i] == b[i] {
		i++
	}
	return i
}

type spans []span

func (s spans) sgl() (list []verbs.SGE) {
	for _, part := range s {
		list = append(list, part.SGE)
	}
	return list
}

func (s spans) fill(data []byte) {
	for _, part := range s {
		data = data[copy(part.bytes, data):]
	}
}

func (s spans) hold(data []byte) bool {
	for _, part := range s {
		if !bytes.HasPrefix(data, part.bytes) {
			return false
		}
		data = data[len(part.bytes):]
	}
	return true
}

// last returns the last byte, or nil if there is none.
func (s spans) last() (b *byte) {
	for _, part := range s {
		if n := len(part.bytes); n > 0 {
			b = &part.bytes[n-1]
		}
	}
	return b
}
