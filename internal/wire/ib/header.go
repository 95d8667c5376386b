package ib

import (
	"encoding/binary"
	"errors"

	"github.com/weft/weft/verbs"
)

// Header sizes, in bytes.
const (
	BTHSize       = 12
	dethSize      = 8
	rethSize      = 16
	atomicETHSize = 28
	aethSize      = 4

	// MaxHeaderSize is the longest run of transport headers, that of an atomic request.
	MaxHeaderSize = BTHSize + atomicETHSize
)

// Why a packet is malformed.
var (
	ErrTruncated = errors.New("packet is shorter than its headers")
	ErrOpcode    = errors.New("unknown opcode")
	ErrVersion   = errors.New("unknown transport version")
	ErrLength    = errors.New("payload length does not fit the opcode or the pad count")
)

// Header holds the fields of a packet's transport headers. The opcode's traits say which are in
// use: Encode ignores the others, and Decode leaves them as they were.
type Header struct {
	Opcode    Opcode
	Solicited bool
	AckReq    bool
	Syndrome  Syndrome // AETH.
	PKey      verbs.PKey
	DestQP    verbs.QPN
	PSN       verbs.PSN
	MSN       uint32 // AETH: the count of messages completed, 24 bits.
	Imm       uint32

	Addr   uint64    // RETH and AtomicETH.
	RKey   verbs.Key // RETH, AtomicETH and IETH.
	Length uint32    // RETH: the length of the whole message.

	SwapAdd  uint64 // AtomicETH.
	Compare  uint64 // AtomicETH.
	Original uint64 // AtomicAckETH.

	QKey  verbs.QKey // DETH.
	SrcQP verbs.QPN  // DETH.
}

// Pad returns how many bytes bring a payload of n to a multiple of four.
func Pad(n int) int { return -n & 3 }

// Encode writes the headers of a packet with n bytes of payload, and returns their length.
// The payload and its padding are the caller's to add.
func (h *Header) Encode(p []byte, n int) int {
	be := binary.BigEndian
	word := uint32(h.Opcode)<<24 | uint32(Pad(n))<<20 | uint32(h.PKey)
	if h.Solicited {
		word |= 1 << 23
	}
	psn := uint32(h.PSN)
	if h.AckReq {
		psn |= 1 << 31
	}
	_ = p[BTHSize-1]
	be.PutUint64(p, uint64(word)<<32|uint64(h.DestQP))
	be.PutUint32(p[8:], psn)

	t, at := h.Opcode.Traits(), BTHSize
	if t&(HasPayload-1) == 0 {
		return at
	}
	switch {
	case t&HasAETH != 0:
		be.PutUint32(p[at:], uint32(h.Syndrome)<<24|h.MSN&verbs.Max24)
		if at += aethSize; t&HasAtomicAckETH != 0 {
			be.PutUint64(p[at:], h.Original)
			at += 8
		}
	case t&HasRETH != 0:
		be.PutUint64(p[at:], h.Addr)
		be.PutUint64(p[at+8:], uint64(h.RKey)<<32|uint64(h.Length))
		at += rethSize
	case t&HasAtomicETH != 0:
		be.PutUint64(p[at:], h.Addr)
		be.PutUint32(p[at+8:], uint32(h.RKey))
		be.PutUint64(p[at+12:], h.SwapAdd)
		be.PutUint64(p[at+20:], h.Compare)
		at += atomicETHSize
	case t&HasDETH != 0:
		be.PutUint64(p[at:], uint64(h.QKey)<<32|uint64(h.SrcQP))
		at += dethSize
	case t&HasIETH != 0:
		be.PutUint32(p[at:], uint32(h.RKey))
		at += 4
	}
	if t&HasImm != 0 {
		be.PutUint32(p[at:], h.Imm)
		at += 4
	}
	return at
}

// Decode reads the headers of p, a packet without its ICRC. It returns the payload, which
// aliases p and excludes the padding.
func (h *Header) Decode(p []byte) (payload []byte, err error) {
	if len(p) < BTHSize {
		return nil, ErrTruncated
	}
	op := Opcode(p[0])
	t, size, pad := op.Traits(), op.HeaderSize(), int(p[1]>>4)&3
	switch {
	case t == 0:
		return nil, ErrOpcode
	case p[1]&0x0f != 0:
		return nil, ErrVersion
	case len(p) < size:
		return nil, ErrTruncated
	case len(p)%4 != 0, len(p)-size < pad, t&HasPayload == 0 && len(p) != size:
		return nil, ErrLength
	}
	be := binary.BigEndian
	h.Opcode, h.Solicited, h.AckReq = op, p[1]&0x80 != 0, p[8]&0x80 != 0
	h.PKey = verbs.PKey(be.Uint16(p[2:]))
	h.DestQP = verbs.QPN(be.Uint32(p[4:]) & verbs.Max24)
	h.PSN = verbs.PSN(be.Uint32(p[8:]) & verbs.Max24)
	if size > BTHSize {
		h.decodeExtensions(t, p[BTHSize:size])
	}
	return p[size : len(p)-pad], nil
}

func (h *Header) decodeExtensions(t Traits, p []byte) {
	be := binary.BigEndian
	switch {
	case t&HasAETH != 0:
		h.Syndrome, h.MSN = Syndrome(p[0]), be.Uint32(p)&verbs.Max24
		if t&HasAtomicAckETH != 0 {
			h.Original = be.Uint64(p[aethSize:])
		}
	case t&HasRETH != 0:
		h.Addr, h.RKey, h.Length = be.Uint64(p), verbs.Key(be.Uint32(p[8:])), be.Uint32(p[12:])
	case t&HasAtomicETH != 0:
		h.Addr, h.RKey = be.Uint64(p), verbs.Key(be.Uint32(p[8:]))
		h.SwapAdd, h.Compare = be.Uint64(p[12:]), be.Uint64(p[20:])
	case t&HasDETH != 0:
		h.QKey, h.SrcQP = verbs.QKey(be.Uint32(p)), verbs.QPN(be.Uint32(p[4:])&verbs.Max24)
	case t&HasIETH != 0:
		h.RKey = verbs.Key(be.Uint32(p))
	}
	if t&HasImm != 0 {
		h.Imm = be.Uint32(p[len(p)-4:])
	}
}
