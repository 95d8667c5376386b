package transport

import (
	"slices"

	"github.com/weft/weft/internal/memory"
)

// Detach moves r to dst, with a copy of its payload, so that it can be sent later. It returns
// the copy, for which it uses buf if that has room.
func (r *Run) Detach(dst *Run, buf []byte) []byte {
	buf = slices.Grow(buf[:0], r.Size)[:r.Size]
	r.Read(buf)
	*dst = *r
	dst.taken, dst.count = 0, 0
	dst.setPayload(memory.Piece{Bytes: buf})
	return buf
}
