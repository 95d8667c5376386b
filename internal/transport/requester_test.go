package transport_test

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/verbs"
)

func TestMessagesSplitAtTheMTU(t *testing.T) {
	for _, c := range []struct {
		op     verbs.Opcode
		length int
		want   []string
	}{
		{verbs.OpSend, 0, []string{"Send Only 0, 0!"}},
		{verbs.OpSend, mtu - 1, []string{"Send Only 0, 255!"}},
		{verbs.OpSendImm, mtu, []string{"Send Only with Immediate 0, 256!"}},
		{verbs.OpSendImm, mtu + 1, []string{"Send First 0, 256", "Send Last with Immediate 1, 1!"}},
		{verbs.OpWriteImm, 0, []string{"Write Only with Immediate 0, 0!"}},
		{verbs.OpWrite, 3 * mtu, []string{"Write First 0, 256", "Write Middle 1, 256", "Write Last 2, 256!"}},
	} {
		p := newPeer(t)
		copy(p.region.Bytes, noise)
		p.post(1, c.op, c.length)
		p.expect(c.want...)
		equal(t, "the payload", string(p.payloads), string(noise[:c.length]))
	}
}

func TestOnlyTheLastPacketOfAReceivedMessageIsSolicited(t *testing.T) {
	p := newPeer(t)
	p.postWR(verbs.SendWR{Op: verbs.OpSend, Flags: verbs.Solicited, SGL: sglOf(p.region, 0, mtu+1)})
	p.postWR(verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Solicited})
	p.expect("Send First 0, 256", "Send Last 1, 1!", "Write Only 2, 0!")
	equal(t, "Solicited", [3]bool{p.sent[0].Solicited, p.sent[1].Solicited, p.sent[2].Solicited}, [3]bool{1: true})
}

func TestOneACKCompletesAllBeforeIt(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.SendPSN = 0xffffff })
	p.post(1, verbs.OpSend, 8)
	p.post(2, verbs.OpWrite, 8)
	p.post(3, verbs.OpSend, mtu+1)
	p.expect("Send Only ffffff, 8!", "Write Only 0, 8!", "Send First 1, 256", "Send Last 2, 1!")
	p.send(ack(0xfffffe), ack(3)) // One is stale, and the other is for a packet never sent.
	p.expectDone()
	p.send(ack(1))
	p.expectDone(ok(1), ok(2))
	p.send(ack(2))
	p.expectDone(ok(3))
	equal(t, "the deadline", p.qp.Deadline(), mono.Never)
}

func TestReservedSyndromeAcknowledgesNothing(t *testing.T) {
	p := newPeer(t)
	p.post(1, verbs.OpSend, 8)
	p.post(2, verbs.OpSend, 8)
	p.expect("Send Only 0, 8!", "Send Only 1, 8!")
	p.send(nak(0x40, 1), nak(0x7f, 1), nak(0x80, 1))
	p.expectDone()
	equal(t, "Malformed", p.port.Counters.Malformed, 3)
}

func TestLongMessageAsksForAnACKEachInterval(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.AckInterval = 2 })
	p.budget = 1
	p.post(1, verbs.OpWrite, 5*mtu)
	p.expect("Write First 0, 256", "Write Middle 1, 256!", "Write Middle 2, 256", "Write Middle 3, 256!", "Write Last 4, 256!")
}

func packetWindow(limit int) *transport.Window {
	return &transport.Window{Limit: limit, Cost: func(int, int) int { return 1 }}
}

func TestPacketsThatHoldTheWindowAskForAnACK(t *testing.T) {
	window := packetWindow(3)
	p := newPeer(t, func(s *settings) { s.Window = window })
	p.budget = 2
	p.post(1, verbs.OpWrite, 4*mtu)
	p.expect("Write First 0, 256", "Write Middle 1, 256!")
	p.send(ack(1))
	p.expect("Write Middle 2, 256", "Write Last 3, 256!")
}

func TestStoppedQueuePairGivesBackItsWindow(t *testing.T) {
	for _, state := range []verbs.QPState{verbs.StateError, verbs.StateReset} {
		window := packetWindow(4)
		a := newPeer(t, func(s *settings) { s.Window = window })
		b := newPeer(t, func(s *settings) { s.Window = window })
		a.post(1, verbs.OpRead, 4*mtu)
		a.expect("Read Request 0, for 1024 at 0")
		b.post(1, verbs.OpSend, 8)
		equal(t, "the outcome", b.qp.PullRequest(0, 1, new(transport.Run)), transport.Blocked)
		a.moveTo(state)
		b.expect("Send Only 0, 8!")
		equal(t, "the window", window.Used(), 1)
	}
}

func TestRequesterKeepsToMaxReads(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.MaxReads = 2 })
	p.post(1, verbs.OpRead, mtu+1)
	p.post(2, verbs.OpFetchAdd, 8)
	p.post(3, verbs.OpRead, 0)
	p.post(4, verbs.OpSend, 8)
	p.expect("Read Request 0, for 257 at 0", "Fetch and Add 2")
	p.send(packet{Op: ib.ReadResponseFirst, PSN: 0, Size: mtu})
	p.expect()
	p.send(packet{Op: ib.ReadResponseLast, PSN: 1, Size: 1})
	p.expect("Read Request 3, for 0 at 0", "Send Only 4, 8!")
}

func TestFenceWaitsForReadsAndAtomics(t *testing.T) {
	p := newPeer(t)
	p.post(1, verbs.OpCompareSwap, 8)
	p.postWR(verbs.SendWR{ID: 2, Op: verbs.OpWrite, Flags: verbs.Fence, SGL: sglOf(p.region, 0, 8)})
	p.expect("Compare and Swap 0")
	p.send(packet{Op: ib.AtomicAck, PSN: 0, Original: 41})
	p.expect("Write Only 1, 8!")
	equal(t, "the word written", binary.NativeEndian.Uint64(p.payloads), 41)
}

func TestSplitReadIsRepeatedWithinItsChunks(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.ReadChunk, s.MaxReads = 3, 1 })
	p.post(1, verbs.OpRead, 4*mtu+1)
	p.expect("Read Request 0, for 768 at 0")
	p.send(packet{Op: ib.ReadResponseFirst, PSN: 0, Size: mtu}, packet{Op: ib.ReadResponseLast, PSN: 2, Size: mtu})
	p.expect("Read Request 1, for 512 at 256")
	p.send(packet{Op: ib.ReadResponseFirst, PSN: 1, Size: mtu, From: mtu}, packet{Op: ib.ReadResponseLast, PSN: 2, Size: mtu, From: 2 * mtu})
	p.expect("Read Request 3, for 257 at 768")
	p.expectDone()
	p.send(packet{Op: ib.ReadResponseFirst, PSN: 3, Size: mtu, From: 3 * mtu}, packet{Op: ib.ReadResponseLast, PSN: 4, Size: 1, From: 4 * mtu})
	p.expectDone(ok(1))
	p.expectMemory(p.region, noise[:4*mtu+1])
}

func TestNAKFailsItsRequestAndFlushesTheRest(t *testing.T) {
	for syndrome, status := range map[ib.Syndrome]verbs.Status{
		ib.NAKInvalidRequest:  verbs.RemoteInvalidRequest,
		ib.NAKRemoteAccess:    verbs.RemoteAccessError,
		ib.NAKRemoteOperation: verbs.RemoteOperationError,
	} {
		p := newPeer(t)
		p.post(1, verbs.OpSend, 8)
		p.must(p.qp.PostSend(&verbs.SendWR{ID: 2, Op: verbs.OpWrite})) // Unsignalled.
		p.post(3, verbs.OpSend, 8)
		p.expect("Send Only 0, 8!", "Write Only 1, 0!", "Send Only 2, 8!")
		p.send(nak(syndrome, 1))
		p.expectDone(ok(1), done{2, status}, flushed(3))
		p.expectState(verbs.StateError)
		equal(t, "whether the cause is the status", errors.Is(p.qp.Err(), status), true)
	}
}

func TestNAKBehindALostReadResponseBlamesTheRightRequest(t *testing.T) {
	p := newPeer(t)
	p.post(1, verbs.OpRead, 8)
	p.post(2, verbs.OpWrite, 8)
	p.expect("Read Request 0, for 8 at 0", "Write Only 1, 8!")
	p.send(nak(ib.NAKRemoteAccess, 1))
	p.expectDone(flushed(1), done{2, verbs.RemoteAccessError})
}

func TestResponseThatDoesNotFitItsRequestIsBad(t *testing.T) {
	for _, c := range []struct {
		op       verbs.Opcode
		length   int
		response packet
		cause    string
	}{
		{verbs.OpSend, 8, packet{Op: ib.ReadResponseOnly, Size: 8}, "answered a send"},
		{verbs.OpRead, 8, packet{Op: ib.AtomicAck}, "answered a read"},
		{verbs.OpFetchAdd, 8, packet{Op: ib.ReadResponseOnly, Size: 8}, "answered a fetch-and-add"},
		{verbs.OpRead, 2 * mtu, packet{Op: ib.ReadResponseOnly, Size: 2 * mtu}, "path MTU"},
	} {
		p := newPeer(t)
		p.post(1, c.op, c.length)
		p.pull(new(transport.Run))
		p.send(c.response)
		p.expectDone(done{1, verbs.BadResponse})
		p.expectCause(c.cause)
		p.expectMemory(p.region, nil)
	}
}

func TestBadLocalListWaitsItsTurn(t *testing.T) {
	for name, bad := range map[string]func(*peer) verbs.SendWR{
		"no region":         func(*peer) verbs.SendWR { return verbs.SendWR{SGL: []verbs.SGE{{Length: 1, LKey: 1}}} },
		"outside":           func(p *peer) verbs.SendWR { return verbs.SendWR{SGL: sglOf(p.region, 16*mtu, 1)} },
		"protection domain": func(p *peer) verbs.SendWR { return verbs.SendWR{SGL: sglOf(p.register(2, allRights), 0, 1)} },
		"LocalWrite": func(p *peer) verbs.SendWR {
			return verbs.SendWR{Op: verbs.OpRead, SGL: sglOf(p.register(domain, 0), 0, 1)}
		},
	} {
		p := newPeer(t)
		p.post(1, verbs.OpSend, 8)
		p.postWR(bad(p))
		p.post(3, verbs.OpSend, 8)
		p.expect("Send Only 0, 8!")
		p.expectState(verbs.StateRTS)
		p.send(ack(0))
		p.expect()
		p.expectDone(ok(1), done{0, verbs.LocalProtectionError}, flushed(3))
		p.expectCause(name)
	}
}

func TestPlaceGivesNeitherAReadsLastPacketNorOneThatIsSplit(t *testing.T) {
	p := newPeer(t)
	p.postWR(verbs.SendWR{Op: verbs.OpRead, SGL: append(sglOf(p.region, 0, 2*mtu+1), sglOf(p.region, 4*mtu, 2*mtu-1)...)})
	p.expect("Read Request 0, for 1024 at 0")
	p.send(packet{Op: ib.ReadResponseFirst, Size: mtu})
	for i, want := range []int{mtu, 0, 0} {
		k := packet{Op: ib.ReadResponseMiddle, PSN: verbs.PSN(i + 1), Size: mtu}
		equal(t, "the room that Place gives", len(p.qp.Place(&p.build(k).Header, mtu)), want)
		p.send(k)
	}
}

func TestLocalRegionRemovedDuringARead(t *testing.T) {
	p := newPeer(t)
	p.post(1, verbs.OpRead, 3*mtu)
	p.expect("Read Request 0, for 768 at 0")
	p.send(packet{Op: ib.ReadResponseFirst, PSN: 0, Size: mtu})
	p.port.Memory.Remove(p.region)
	middle := packet{Op: ib.ReadResponseMiddle, PSN: 1, Size: mtu}
	equal(t, "the room that Place gives", len(p.qp.Place(&p.build(middle).Header, mtu)), 0)
	p.send(middle)
	p.expectDone(done{1, verbs.LocalProtectionError})
	p.expectMemory(p.region, noise[:mtu])
}
