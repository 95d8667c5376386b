//go:build linux

package roce

import (
	"math/bits"
	"time"

	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/verbs"
)

// UDP has no flow control, and Ethernet's pause frames do not reach a socket. So a sender keeps no
// more in flight to a socket than its buffer holds, counted as the kernel counts: by the memory
// that each packet takes, not its length.
const (
	// stockSocketBuffer is Linux's default net.core.rmem_max, which a remote host is taken to have.
	stockSocketBuffer = 212992
	minSocketBuffer   = 128 << 10
	// wantedSocketBuffer is asked for when the options name no size. The kernel cuts it to rmem_max.
	wantedSocketBuffer = 4 << 20

	// localWindow caps the window within one host. More in flight would only leave the cache.
	localWindow = 2 << 20

	// A message of batchedPackets or more travels in batches, whose packets share their overhead.
	batchedPackets = 8

	// probeAfter is the least silence after which a requester asks what has arrived.
	probeAfter = time.Millisecond
)

// looseCost is the most that the kernel charges for a packet on its own: its data, headers and
// bookkeeping rounded up to a power of two, and a descriptor.
func looseCost(payload, _ int) int { return 1<<bits.Len(uint(payload+511)) + 256 }

// batchedCost is looseCost for a path on which batches arrive whole.
func batchedCost(payload, packets int) int {
	if packets < batchedPackets {
		return looseCost(payload, packets)
	}
	return payload + 256
}

// newWindow returns the window of a path. Of the peer's buffer, the kernel may hold back a
// quarter that has been read already, and a sixteenth is left for probes and their answers, which
// no window counts. The rest is shared by our requests and the answers to the peer's own, which
// its window limits likewise.
func (l *link) newWindow(local bool) transport.Window {
	buffer := l.shared.buffer // A peer on this host has the same limit; SocketBuffer says that all do.
	if !local && l.socketBuffer == 0 {
		buffer = min(buffer, 2*stockSocketBuffer) // The kernel doubles what it is asked for.
	}
	w := transport.Window{Limit: buffer * 11 / 32, Cost: looseCost}
	if local && l.segmenting {
		w.Limit, w.Cost = min(w.Limit, localWindow), batchedCost
	}
	return w
}

// tuning sizes runs and read requests so that several are in flight at once. A read request
// is the larger, because its first and last responses are longer than the rest and break the batches.
func tuning(w *transport.Window, mtu verbs.MTU) transport.Tuning {
	packets := w.Limit / w.Cost(int(mtu), batchedPackets)
	return transport.Tuning{
		Window: w, AckInterval: max(packets/4, batchedPackets), ReadChunk: max(packets/2, batchedPackets),
		Probe: probeAfter, LazyAck: true,
	}
}
