//go:build linux

package shm

import (
	"encoding/binary"

	"github.com/weft/weft/internal/memory"
	"github.com/weft/weft/internal/provider/local"
	"github.com/weft/weft/verbs"
)

// note is a message on a channel's socket. A message of one byte is the doorbell.
type note struct {
	Version uint32
	Kind    noteKind

	GID verbs.GID // noteHello, which brings the channel's descriptor.

	Cell   cell
	Domain memory.Domain
	Access verbs.Access

	// noteRegion, which brings its segment's descriptor.
	Key             verbs.Key
	Addr, Length    uint64
	Segment, Offset uint64

	// noteQP: the receiver's queue pair To may act on the sender's From directly.
	From, To verbs.QPN
	MTU      uint32
}

type noteKind uint32

const (
	noteHello noteKind = iota + 1
	noteRegion
	noteQP
)

// maxNote is more than any note's length.
const maxNote = 128

var doorbell = []byte{0}

func (n note) send(fd, pass int) error {
	n.Version = layoutVersion
	msg, err := binary.Append(nil, binary.LittleEndian, n)
	if err != nil {
		return err
	}
	return local.Send(fd, msg, pass)
}

func parseNote(msg []byte) (n note, ok bool) {
	size, err := binary.Decode(msg, binary.LittleEndian, &n)
	return n, err == nil && size == len(msg) && n.Version == layoutVersion
}
