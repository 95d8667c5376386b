//go:build linux

package shm

import (
	"encoding/binary"
	"errors"

	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/verbs"
)

// A frame is a packet in a slot: its length and kind, a byte each, then
//
//	frameInline     the packet, as on any wire but with no ICRC
//	frameArena      the payload's size (2 bytes), the path MTU (2) and the offset in the arena (4), then the headers
//	frameReference  its size (2), the path MTU (2), its rkey (4), address (8) and the sending queue pair's cell (8), then the headers
const (
	frameInline = iota
	frameArena
	frameReference

	frameHeader     = 2
	arenaPrefix     = 8
	referencePrefix = 24
)

var errFrame = errors.New("malformed frame")

// source says where a payload is that is not in its frame.
type source struct {
	kind   byte
	size   int
	mtu    verbs.MTU // The sender's, or 0 for a datagram. A frame with its payload is shorter than any.
	offset int       // In the arena.
	key    verbs.Key
	addr   uint64
	qp     cell
}

func (s *source) prefix() int {
	if s.kind == frameArena {
		return arenaPrefix
	}
	return referencePrefix
}

// frameSize returns the length of the frame that putFrame would write.
func (s *source) frameSize(op ib.Opcode) int { return frameHeader + s.prefix() + op.HeaderSize() }

// putFrame fills frame, which is as long as frameSize says.
func (s *source) putFrame(frame []byte, h *ib.Header) {
	le, body := binary.LittleEndian, frame[frameHeader:]
	frame[0], frame[1] = byte(len(frame)), s.kind
	le.PutUint32(body, uint32(s.size)|uint32(s.mtu)<<16)
	if s.kind == frameArena {
		le.PutUint32(body[4:], uint32(s.offset))
	} else {
		le.PutUint32(body[4:], uint32(s.key))
		le.PutUint64(body[8:], s.addr)
		le.PutUint32(body[16:], s.qp.Index)
		le.PutUint32(body[20:], s.qp.Serial)
	}
	h.Encode(body[s.prefix():], 0)
}

// splitFrame returns the kind and body of the first frame, and those after it.
func splitFrame(frames []byte) (kind byte, body, rest []byte, err error) {
	if len(frames) < frameHeader {
		return 0, nil, nil, errFrame
	}
	n := int(frames[0])
	if n < frameHeader || n > len(frames) {
		return 0, nil, nil, errFrame
	}
	return frames[1], frames[frameHeader:n], frames[n:], nil
}

// parse reads the body of a frame that is not inline into s and h.
func (s *source) parse(kind byte, body []byte, h *ib.Header) error {
	if s.kind = kind; kind != frameArena && kind != frameReference || len(body) < s.prefix() {
		return errFrame
	}
	le := binary.LittleEndian
	if s.size, s.mtu = int(le.Uint16(body)), verbs.MTU(le.Uint16(body[2:])); kind == frameArena {
		s.offset = int(le.Uint32(body[4:]))
	} else {
		s.offset, s.key, s.addr = 0, verbs.Key(le.Uint32(body[4:])), le.Uint64(body[8:])
		s.qp = cell{Index: le.Uint32(body[16:]), Serial: le.Uint32(body[20:])}
	}
	payload, err := h.Decode(body[s.prefix():])
	if err == nil && (len(payload) > 0 || !h.Opcode.Is(ib.HasPayload) || s.size > packetSize || s.offset+s.size > arenaSize) {
		return errFrame
	}
	return err
}
