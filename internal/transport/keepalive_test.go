package transport_test

import (
	"testing"
	"time"

	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/verbs"
)

const pingGap = 250 * time.Millisecond

func TestSilentPeerFailsAnIdleQueuePair(t *testing.T) {
	p := newPeer(t)
	p.postRecv(1, 8)
	p.qp.Ping(p.now)
	p.expect(probe)
	for range 7 {
		p.expectAfter(pingGap, probe)
	}
	p.expectState(verbs.StateRTS)
	p.expectAfter(pingGap)
	p.expectState(verbs.StateError, verbs.EventQPFatal)
	p.expectDone(flushed(1))
	p.expectCause("keep-alive")
}

func TestAnswerEndsAPingAndSparesTheNext(t *testing.T) {
	p := newPeer(t)
	p.qp.Ping(p.now)
	p.expect(probe)
	p.send(ack(0xffffff))
	equal(t, "the deadline", p.qp.Deadline(), mono.Never)
	p.qp.Ping(p.now)
	p.expect()
	p.qp.Ping(p.now)
	p.expect(probe)
}

func TestPingLeavesTheTestToOutstandingRequests(t *testing.T) {
	p := newPeer(t)
	p.post(1, verbs.OpSend, 8)
	p.expect("Send Only 0, 8!")
	p.qp.Ping(p.now)
	p.expect()
}

func TestAnswerToAPingResendsNothing(t *testing.T) {
	p := newPeer(t, probing)
	p.qp.Ping(p.now)
	p.expect(probe)
	p.post(1, verbs.OpSend, 8)
	p.expect("Send Only 0, 8!")
	p.send(ack(0xffffff))
	p.expect()
}

func TestProbeNeedsNoRights(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.Access = 0 })
	p.send(packet{Op: ib.WriteOnly, PSN: 0xffffff, AckReq: true})
	p.expect("ACK ffffff")
	p.expectState(verbs.StateRTS)
}
