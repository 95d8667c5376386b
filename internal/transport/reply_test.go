package transport_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/verbs"
)

func TestACKWaitsBehindReadResponses(t *testing.T) {
	p := newPeer(t)
	p.budget = 2
	p.send(read(0, 0, 2*mtu+1), write(3))
	equal(t, "HasAck", p.qp.HasAck(), false)
	p.expect("Read Response First 0, 256", "Read Response Middle 1, 256", "Read Response Last 2, 1", "ACK 3")
}

func TestResponseCountsNoLaterMessage(t *testing.T) {
	p := newPeer(t)
	clear(p.region.Bytes)
	p.send(read(0, 0, 8), packet{Op: ib.FetchAdd, PSN: 1}, write(2))
	p.expect("Read Response Only 0, 8", "Atomic Acknowledge 1, was 0", "ACK 2")
	equal(t, "the MSNs", [3]uint32{p.sent[0].MSN, p.sent[1].MSN, p.sent[2].MSN}, [3]uint32{1, 2, 3})
}

func TestDuplicateReadIsCarriedOutAgain(t *testing.T) {
	p := newPeer(t)
	p.send(read(0, 0, 3*mtu))
	p.expect("Read Response First 0, 256", "Read Response Middle 1, 256", "Read Response Last 2, 256")
	copy(p.region.Bytes, noise)
	p.send(read(1, mtu, 2*mtu), read(1, mtu, 2*mtu))
	p.expect("Read Response First 1, 256", "Read Response Last 2, 256")
	equal(t, "the payload", string(p.payloads), string(noise[mtu:3*mtu]))
	p.send(read(2, 0, 2*mtu)) // It runs past all that was ever asked for.
	p.expect()
	equal(t, "the PSN expected", p.qp.Expected(), 3)
}

func TestDuplicateReadRestartsItsUnfinishedAnswer(t *testing.T) {
	p := newPeer(t)
	p.send(read(0, 0, 3*mtu), read(3, 0, 8))
	p.qp.PullResponse(2, new(transport.Run))
	p.send(read(1, mtu, 2*mtu), read(3, 0, 8))
	p.expect("Read Response First 1, 256", "Read Response Last 2, 256", "Read Response Only 3, 8")
}

func TestDuplicateAtomicGetsItsSavedResult(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.MaxPeerReads = 2 })
	clear(p.region.Bytes)
	add, swap := packet{Op: ib.FetchAdd, PSN: 0, Add: 5}, packet{Op: ib.CompareSwap, PSN: 1, Compare: 5, Add: 9}
	for range 2 {
		p.send(add, swap)
		p.expect("Atomic Acknowledge 0, was 0", "Atomic Acknowledge 1, was 5")
	}
	p.send(packet{Op: ib.CompareSwap, PSN: 2, Compare: 5, Add: 1}, add) // The add's result is forgotten.
	p.expect("Atomic Acknowledge 2, was 9")
	equal(t, "the word", binary.NativeEndian.Uint64(p.region.Bytes), 9)
}

func TestResponderKeepsToMaxPeerReads(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.MaxPeerReads = 2 })
	p.send(read(0, 0, 8))
	p.expect("Read Response Only 0, 8")
	p.send(read(0, 0, 8), read(1, 0, 8), read(2, 0, 8), read(3, 0, 8)) // The duplicate does not count.
	p.expect("Read Response Only 0, 8", "Read Response Only 1, 8", "Read Response Only 2, 8", "Invalid NAK 3")
	p.expectState(verbs.StateError, verbs.EventQPRequestError)
}

func TestStrayReadsDoNotCrowdOutTheOneAwaited(t *testing.T) {
	p := newPeer(t, func(s *settings) { s.MaxPeerReads = 1 })
	for psn := range verbs.PSN(3) {
		p.send(read(psn, 0, 8))
		p.expect(fmt.Sprintf("Read Response Only %d, 8", psn))
	}
	p.send(read(0, 0, 8), read(1, 0, 8), read(2, 0, 8), read(0, 0, 8))
	p.expect("Read Response Only 1, 8", "Read Response Only 2, 8")
}

func TestRegionRemovedDuringARead(t *testing.T) {
	p := newPeer(t)
	p.send(read(0, 0, 3*mtu))
	p.qp.PullResponse(1, new(transport.Run))
	p.port.Memory.Remove(p.region)
	p.expect("Access NAK 1")
	p.expectState(verbs.StateError, verbs.EventQPAccessError)
}

func TestStrayReadOfARemovedRegionDisplacesNoAnswer(t *testing.T) {
	p := newPeer(t)
	stray := packet{Op: ib.ReadRequest, PSN: 0, Length: 8, In: p.register(domain, allRights)}
	p.send(stray)
	p.expect("Read Response Only 0, 8")
	p.port.Memory.Remove(stray.In)
	p.send(write(1), stray)
	p.expect("Access NAK 0", "ACK 1")
	p.send(write(3), stray)
	p.expect("Sequence NAK 2")
	p.expectState(verbs.StateRTS)
}
