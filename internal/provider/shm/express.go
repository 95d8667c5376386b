//go:build linux

package shm

import (
	"encoding/binary"

	"github.com/weft/weft/internal/memory"
	"github.com/weft/weft/internal/provider/soft"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/verbs"
)

// A train is a frame of Send Only packets with consecutive PSNs, and perhaps an ACK. Its header is
// the destination queue pair (4 bytes), the first PSN (4), the PSN acknowledged with trainHasAck
// (4) and the P_Key (2). Each send is its length and its completion's flags, a byte each, then any
// immediate data (4) and the payload.
const (
	trainHeader = 14
	trainHasAck = 1 << 31
	sendHeader  = 2

	// maxExpressCopy is the longest direct copy that Post makes. Beyond it, the engine's costs vanish.
	maxExpressCopy = 64 << 10
)

// Post implements soft.Express.
func (r *route) Post(wrs []verbs.SendWR) (n int) {
	for r.peer.out != nil && n < len(wrs) {
		wr, taken := &wrs[n], 0
		switch wr.Op {
		case verbs.OpWrite, verbs.OpRead:
			taken = r.copyDirectly(wr)
		case verbs.OpSend, verbs.OpSendImm:
			taken = r.sendTrain(wrs[n:])
		default:
		}
		if n += taken; taken == 0 {
			break
		}
	}
	return n
}

// copyDirectly carries out a write or read. It returns 1, or 0 if it cannot.
func (r *route) copyDirectly(wr *verbs.SendWR) int {
	e, localRights, need := r.qp.Engine(), verbs.Access(0), verbs.RemoteWrite
	if wr.Op == verbs.OpRead {
		localRights, need = verbs.LocalWrite, verbs.RemoteRead
	}
	if e.State() != verbs.StateRTS || e.Outstanding() || need == verbs.RemoteRead && e.Attr().MaxReads == 0 {
		return 0
	}
	local, ok := e.Local(wr, localRights)
	if !ok || len(local) == 0 || len(local) > maxExpressCopy {
		return 0
	}
	remote := r.Enter(wr.Remote.RKey, wr.Remote.Addr, len(local), need)
	switch {
	case remote == nil:
		return 0
	case need == verbs.RemoteWrite:
		memory.Land(remote, local)
	default:
		memory.Land(local, remote)
	}
	r.Leave()
	e.Carried(wr, len(local))
	return 1
}

// sendTrain publishes a slot of the first requests, as far as they are short sends, and returns how many.
func (r *route) sendTrain(wrs []verbs.SendWR) (n int) {
	e, o, le := r.qp.Engine(), r.peer.out, binary.LittleEndian
	room := min(e.ExpressRoom(), len(wrs))
	if o.used != 0 || o.room() == 0 {
		return 0
	}
	at := frameHeader + trainHeader
	for ; n < room && wrs[n].Op <= verbs.OpSendImm; n++ {
		wr := &wrs[n]
		payload, ok := e.Local(wr, 0)
		if !ok || at+sendHeader+4+len(payload) > slotData {
			break
		}
		send, flags := o.stage[at:], verbs.CompletionFlags(0)
		if at += sendHeader; wr.Op == verbs.OpSendImm {
			le.PutUint32(send[sendHeader:], wr.Imm)
			flags, at = verbs.HasImm, at+4
		}
		if wr.Flags&verbs.Solicited != 0 {
			flags |= verbs.WasSolicited
		}
		send[0], send[1] = byte(len(payload)), byte(flags)
		at += copy(o.stage[at:], payload)
	}
	if n == 0 {
		return 0
	}
	qpn, psn, pkey := e.NextHeader()
	acked, hasAck := e.TakeAck()
	if hasAck {
		acked |= trainHasAck
	}
	o.stage[0], o.stage[1], o.used = byte(at), frameTrain, at
	le.PutUint64(o.stage[frameHeader:], uint64(qpn)|uint64(psn)<<32)
	le.PutUint32(o.stage[frameHeader+8:], uint32(acked))
	le.PutUint16(o.stage[frameHeader+12:], uint16(pkey))
	o.publish()

	// The bookkeeping overlaps the slot's flight.
	e.Sent(r.link.dev.Recent(), wrs[:n])
	r.link.dev.Sent(r.qp)
	o.announce()
	return n
}

// receiveTrain gives each send to the engine's express method or, if that declines, as a packet.
func (l *link) receiveTrain(in *inbound, body []byte) (err error) {
	if len(body) < trainHeader {
		return errFrame
	}
	le := binary.LittleEndian
	qpn, psn := verbs.QPN(le.Uint32(body)&verbs.Max24), verbs.PSN(le.Uint32(body[4:])&verbs.Max24)
	acked, pkey := le.Uint32(body[8:]), verbs.PKey(le.Uint16(body[12:]))
	qp := l.dev.Target(&in.peer.gid, qpn)
	inStep := qp != nil && qp.Engine().InStep(psn, pkey)

	for sends := body[trainHeader:]; len(sends) > 0; psn = psn.Add(1) {
		if len(sends) < sendHeader {
			err = errFrame
			break
		}
		size, flags, at := int(sends[0]), verbs.CompletionFlags(sends[1])&(verbs.HasImm|verbs.WasSolicited), sendHeader
		op, imm := ib.SendOnly, uint32(0)
		if flags&verbs.HasImm != 0 {
			op, at = ib.SendOnlyImm, at+4
		}
		if at+size > len(sends) {
			err = errFrame
			break
		}
		if op == ib.SendOnlyImm {
			imm = le.Uint32(sends[sendHeader:])
		}
		payload := sends[at : at+size]
		if inStep = inStep && qp.Engine().ReceiveSend(payload, flags, imm); !inStep {
			l.packet.Header = ib.Header{
				Opcode: op, DestQP: qpn, PSN: psn, PKey: pkey, AckReq: true, Solicited: flags&verbs.WasSolicited != 0, Imm: imm,
			}
			l.packet.Payload = payload
			l.deliver(in)
		}
		sends = sends[at+size:]
	}
	if qp != nil && qp.Engine().Receiving() {
		l.dev.Received(qp, soft.Ack{PSN: verbs.PSN(acked & verbs.Max24), PKey: pkey, Present: acked&trainHasAck != 0})
	}
	return err
}
