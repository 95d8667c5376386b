package transport_test

import (
	"fmt"
	"net/netip"
	"slices"
	"sort"
	"time"

	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/internal/simd"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/internal/wire/roce"
	"github.com/weft/weft/verbs"
)

// network carries the encoded packets of a seeded run.
//
// Running out of retries is never a fair outcome on it. No packet is late by more than a small
// part of the timeout, and a connection whose requester nears its retry count is spared all
// faults until that requester progresses.
type network struct {
	w                                 *world
	flows                             [2]roce.Flow // By sender.
	ids                               [2]uint16
	guesses                           [2]uint16
	loss, reorder, duplicate, corrupt float64
	latency, lateness                 time.Duration
	healAt                            mono.Time
	quietFrom                         mono.Time // After this no loss is left to explain a timeout.

	flying []datagram // The next to arrive is last.
	spare  [][]byte
}

type datagram struct {
	at    mono.Time
	from  int
	bytes []byte
}

func (n *network) reset(w *world) {
	rate := func() float64 { return pick(w, 0, 0, 0.01, 0.05, 0.25) }
	*n = network{
		w: w, flying: n.flying[:0], spare: n.spare,
		loss: rate(), reorder: rate(), duplicate: rate(), corrupt: rate(),
		latency:  pick(w, time.Duration(1), 10, 100) * time.Microsecond,
		lateness: pick(w, time.Duration(5), 100, 1500) * time.Microsecond,
		healAt:   w.within(pick(w, time.Duration(1), 20, 200) * w.timeout.Duration()).Add(busyFor),
	}
	if w.oneIn(8) {
		n.loss, n.reorder, n.duplicate, n.corrupt = 0, 0, 0, 0
	}
	if n.loss+n.reorder+n.duplicate+n.corrupt > 0 {
		n.quietFrom = n.healAt.Add(2 * w.timeout.Duration())
	}
	a, b := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	if w.oneIn(2) {
		a, b = netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2")
	}
	n.flows[0] = roce.NewFlow(netip.AddrPortFrom(a, 50000), netip.AddrPortFrom(b, roce.Port))
	n.flows[1] = roce.NewFlow(netip.AddrPortFrom(b, 50001), netip.AddrPortFrom(a, roce.Port))
}

func (n *network) buffer(size int) []byte {
	last := len(n.spare) - 1
	if last < 0 {
		return make([]byte, size, ib.MaxHeaderSize+int(verbs.MaxMTU)+roce.ICRCSize)
	}
	b := n.spare[last]
	n.spare = n.spare[:last]
	return b[:size]
}

// send encodes the packets of a run from e.
func (n *network) send(e *end, run *transport.Run) {
	w, from := n.w, e.host.index
	faulty := w.now < n.healAt && !e.spared() && !e.peer.spared()
	hits := func(rate float64) bool { return faulty && rate > 0 && w.random.Float64() < rate }
	for run.Packets > 0 {
		size := run.Next()
		b := n.buffer(run.Header.Opcode.PacketSize(size) + roce.ICRCSize)
		at := run.Header.Encode(b, size)
		run.Read(b[at : at+size])
		clear(b[at+size:])
		if n.ids[from]++; w.oneIn(8) {
			n.ids[from] = uint16(w.random.Uint32())
		}
		n.flows[from].Seal(b, n.ids[from])

		copies := 1
		if hits(n.loss) {
			copies = 0
		} else if hits(n.duplicate) {
			copies = 2
		}
		if w.trace != nil {
			w.trace(fmt.Sprintf("%v %v sends %d of: %s", time.Duration(w.now), e, copies, describe(&run.Header, size)))
		}
		for i := range copies {
			d := datagram{at: w.now.Add(n.latency), from: from, bytes: append(n.buffer(0), b...)}
			if hits(n.reorder) || i > 0 && w.oneIn(2) {
				d.at = w.within(n.lateness).Add(n.latency)
			}
			if hits(n.corrupt) {
				// The low bits of the PSN get more than their share, since they can mislead Place.
				bit := pick(w, w.random.IntN(8*len(b)), w.random.IntN(8*at), 8*(ib.BTHSize-1)+w.random.IntN(2))
				d.bytes[bit/8] ^= 1 << (bit % 8)
			}
			place := sort.Search(len(n.flying), func(i int) bool { return n.flying[i].at <= d.at })
			n.flying = slices.Insert(n.flying, place, d)
		}
		n.spare = append(n.spare, b)
	}
}

func (n *network) nextArrival() mono.Time {
	if len(n.flying) == 0 {
		return mono.Never
	}
	return n.flying[len(n.flying)-1].at
}

// deliver takes in the next datagram as a driver does: where Place allows, the payload is copied
// to its destination before the ICRC has been judged.
func (n *network) deliver() {
	d := n.flying[len(n.flying)-1]
	n.flying, n.spare = n.flying[:len(n.flying)-1], append(n.spare, d.bytes)
	h, flow, body := n.w.hosts[1-d.from], &n.flows[d.from], d.bytes[:len(d.bytes)-roce.ICRCSize]

	var p transport.Packet
	payload, err := p.Decode(body)
	e := h.find(p.DestQP)
	if err != nil || e == nil {
		return
	}
	p.Size, p.Payload = len(payload), payload
	guess, at := n.guesses[d.from], p.Opcode.HeaderSize()
	crc := flow.Begin(body[:at], len(d.bytes), guess)
	place := e.qp.Place(&p.Header, p.Size)
	if place != nil {
		crc, p.Payload = simd.CopyCRC32(crc, place, payload), nil
		at += p.Size
	}
	id, ok := flow.Match(d.bytes, simd.CRC32(crc, body[at:]), guess)
	if n.w.trace != nil {
		n.w.trace(fmt.Sprintf("%v %v gets, intact %t: %s", time.Duration(n.w.now), e, ok, describe(&p.Header, p.Size)))
	}
	if ok {
		n.guesses[d.from] = id + 1
		h.port.Counters.PacketsReceived++
		expected, acknowledged := e.qp.Expected(), e.qp.Acknowledged()
		if e.qp.Receive(n.w.now, &p); place != nil && expected == e.qp.Expected() && acknowledged == e.qp.Acknowledged() {
			n.w.fail(fmt.Errorf("%v placed %s, and then did not accept it", e, describe(&p.Header, p.Size)))
		}
	} else if h.port.Counters.BadICRC++; place != nil {
		h.damagedPlacements++
	}
	e.observe()
	h.wakeSoon()
}
