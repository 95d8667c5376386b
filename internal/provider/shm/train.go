//go:build linux

package shm

import (
	"unsafe"

	"github.com/weft/weft/internal/provider/soft"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/verbs"
)

// train is a slot that holds, in place of frames, Send Only packets with consecutive PSNs and
// perhaps an ACK. Its first cache line has room for a message of 32 bytes.
type train struct {
	_              uint32 // The slot's word.
	qpn            verbs.QPN
	psn            verbs.PSN
	acked          verbs.PSN // With hasAck.
	pkey           verbs.PKey
	hasAck, length uint8 // The length is in words.
	_              uint32
	// Each send is a word of its length, its completion's flags << 8 and its immediate data << 32,
	// and then its payload in whole words.
	words [trainWords]uint64
}

const (
	trainMark  = 0xff
	trainWords = 29
)

func (s *slot) train() *train { return (*train)(unsafe.Pointer(s)) }

// payload returns the n bytes that follow a send's first word, which is word i.
func (t *train) payload(i, n int) []byte {
	return (*[8 * trainWords]byte)(unsafe.Pointer(&t.words))[8*i+8:][:n]
}

// after returns the index of the word that follows a send of n bytes at word i.
func after(i, n int) int { return i + 1 + (n+7)>>3 }

// send returns the send at word i, unless it runs past word end.
func (t *train) send(i, end int) (word uint64, payload []byte, ok bool) {
	word = t.words[i]
	if size := int(uint8(word)); after(i, size) <= end {
		return word, t.payload(i, size), true
	}
	return 0, nil, false
}

// sendTrain publishes the first requests, as far as they are short sends and fit a slot, and
// returns how many.
func (r *route) sendTrain(wrs []verbs.SendWR) (n int) {
	e, o := r.qp.Engine(), r.peer.out
	room := min(e.ExpressRoom(), len(wrs))
	if o.used != 0 || o.knownRoom() <= 0 && o.room() == 0 {
		return 0
	}
	t, at := o.slots[o.produced%slotCount].train(), 0
	for ; n < room && wrs[n].Op <= verbs.OpSendImm; n++ {
		wr := &wrs[n]
		payload, ok := e.Local(wr, 0)
		if !ok || after(at, len(payload)) > trainWords {
			break
		}
		word := uint64(len(payload))
		if wr.Op == verbs.OpSendImm {
			word |= uint64(verbs.HasImm)<<8 | uint64(wr.Imm)<<32
		}
		if wr.Flags&verbs.Solicited != 0 {
			word |= uint64(verbs.WasSolicited) << 8
		}
		t.words[at] = word
		copy(t.payload(at, len(payload)), payload)
		at = after(at, len(payload))
	}
	if n == 0 {
		return 0
	}
	t.qpn, t.psn, t.pkey = e.NextHeader()
	acked, hasAck := e.TakeAck()
	if t.acked, t.hasAck, t.length = acked, 0, uint8(at); hasAck {
		t.hasAck = 1
	}
	o.seal(trainMark)

	// The bookkeeping overlaps the slot's flight.
	e.Sent(r.link.dev.Recent(), wrs[:n])
	r.link.dev.Sent(r.qp)
	o.announce()
	return n
}

// receiveTrain gives each send to the engine's express method or, once that declines, as a packet.
func (l *link) receiveTrain(in *inbound, t *train) {
	qp, psn := l.dev.Target(&in.peer.gid, t.qpn), t.psn
	inStep := qp != nil && qp.Engine().InStep(psn, t.pkey)
	for at, end := 0, min(int(t.length), trainWords); at < end; psn++ {
		word, payload, ok := t.send(at, end)
		if !ok {
			l.dev.Count().Malformed++
			break
		}
		at = after(at, len(payload))
		flags := verbs.CompletionFlags(word>>8) & (verbs.HasImm | verbs.WasSolicited)
		if inStep = inStep && qp.Engine().ReceiveSend(payload, flags, uint32(word>>32)); !inStep {
			l.deliverSend(in, t, psn, word, payload)
		}
	}
	if qp != nil && qp.Engine().Receiving() {
		l.dev.Received(qp, soft.Ack{PSN: t.acked & verbs.Max24, PKey: t.pkey, Present: t.hasAck != 0})
	}
}

func (l *link) deliverSend(in *inbound, t *train, psn verbs.PSN, word uint64, payload []byte) {
	flags, p := verbs.CompletionFlags(word>>8), &l.packet
	p.Payload, p.Header = payload, ib.Header{
		Opcode: ib.SendOnly, DestQP: t.qpn, PSN: psn & verbs.Max24, PKey: t.pkey,
		AckReq: true, Solicited: flags&verbs.WasSolicited != 0, Imm: uint32(word >> 32),
	}
	if flags&verbs.HasImm != 0 {
		p.Opcode = ib.SendOnlyImm
	}
	l.deliver(in)
}
