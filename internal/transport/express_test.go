package transport_test

import (
	"testing"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/verbs"
)

func TestExpressSendsAreRetriedAndCompletedLikeAnyOther(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.SendPSN = 0xffffff })
	equal(t, "the room", p.qp.ExpressRoom(), 64)
	inline := []byte("four")
	p.qp.Sent(p.now, []verbs.SendWR{
		{ID: 1, Flags: verbs.Signaled, SGL: sglOf(p.region, 0, 8)},
		{ID: 2, Flags: verbs.Signaled, Inline: inline},
	})
	clear(inline)
	_, psn, _ := p.qp.NextHeader()
	equal(t, "the next PSN", psn, 1)
	p.expect()

	p.qp.ReceiveAck(p.now, 0xffffff, verbs.DefaultPKey)
	p.expectDone(ok(1))
	p.expectAfter(timeout, "Send Only 0, 4!")
	equal(t, "the resent payload", string(p.payloads), "four")
	equal(t, "the room while the peer is silent", p.qp.ExpressRoom(), 0)
	p.qp.ReceiveAck(p.now, 1, verbs.DefaultPKey) // Never sent.
	p.qp.ReceiveAck(p.now, 0, 0x8007)            // From another partition.
	p.expectDone()
	p.qp.ReceiveAck(p.now, 0, verbs.DefaultPKey)
	p.expectDone(ok(2))
}

func TestExpressWaitsBehindQueuedRequestsAndReads(t *testing.T) {
	p := newPeer(t)
	p.post(1, verbs.OpRead, 8)
	equal(t, "the room behind a queued request", p.qp.ExpressRoom(), 0)
	p.pull(new(transport.Run))
	equal(t, "the room behind a read", p.qp.ExpressRoom(), 0)
	p.send(packet{Op: ib.ReadResponseOnly, Size: 8})
	equal(t, "the room until the completion is polled", p.qp.ExpressRoom(), 63)
	p.expectDone(ok(1))
	equal(t, "the room", p.qp.ExpressRoom(), 64)
}

func TestLocalDeclinesWhatPostingWouldRefuseOrFail(t *testing.T) {
	p := newPeer(t)
	good, readOnly := sglOf(p.region, 8, 8), sglOf(p.register(domain, 0), 0, 8)
	for name, wr := range map[string]verbs.SendWR{
		"two entries":     {SGL: append(good, good...)},
		"both kinds":      {SGL: good, Inline: []byte{1}},
		"too much inline": {Inline: make([]byte, 65)},
		"past the end":    {SGL: sglOf(p.region, int(p.region.Length)-7, 8)},
		"another domain":  {SGL: sglOf(p.register(domain+1, allRights), 0, 8)},
	} {
		if _, taken := p.qp.Local(&wr, 0); taken {
			t.Errorf("%s is taken", name)
		}
	}
	_, taken := p.qp.Local(&verbs.SendWR{SGL: readOnly}, verbs.LocalWrite)
	equal(t, "whether a read may land in a read-only region", taken, false)
	b, taken := p.qp.Local(&verbs.SendWR{SGL: good}, verbs.LocalWrite)
	equal(t, "whether the right bytes are given", taken && len(b) == 8 && &b[0] == &p.region.Bytes[8], true)
}

func TestExpressReceiveTakesOnlyThePlainCase(t *testing.T) {
	p := newPeer(t)
	p.send(write(0))
	equal(t, "being in step with a gap", p.qp.InStep(2, verbs.DefaultPKey), false)
	equal(t, "being in step with another partition", p.qp.InStep(1, 0x8007), false)
	equal(t, "being in step", p.qp.InStep(1, verbs.DefaultPKey), true)
	equal(t, "taking a send with no receive", p.qp.ReceiveSend(noise[:16], 0, 0), false)
	p.postRecv(1, 16)
	equal(t, "taking a send that is too long", p.qp.ReceiveSend(noise[:17], 0, 0), false)
	equal(t, "taking a send", p.qp.ReceiveSend(noise[:16], verbs.HasImm, 9), true)
	equal(t, "its completion", p.expectDone(ok(1))[0], verbs.Completion{
		ID: 1, Op: verbs.OpRecv, Flags: verbs.HasImm, Length: 16, Imm: 9, QPN: localQPN, SrcQPN: remoteQPN,
	})
	p.expectMemory(p.region, noise[:16])

	acked, due := p.qp.TakeAck()
	equal(t, "whether PSN 1 is acknowledged", due && acked == 1, true)
	p.expect()
	p.send(write(2), write(9))
	_, due = p.qp.TakeAck()
	equal(t, "whether an ACK may stand in for a NAK", due, false)
	equal(t, "being in step after a NAK", p.qp.InStep(3, verbs.DefaultPKey), false)
}
