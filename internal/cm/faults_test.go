package cm

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/verbs"
)

// network joins two engines by a link that loses, repeats and reorders, in virtual time.
type network struct {
	t       *testing.T
	rand    *rand.Rand
	now     mono.Time
	engines [2]*Engine
	agenda  []action // Soonest first.
}

type action struct {
	at mono.Time
	do func()
}

var hosts = [2]netip.AddrPort{ourAddr, theirAddr}

func newNetwork(t *testing.T, seed uint64) *network {
	n := &network{t: t, rand: rand.New(rand.NewPCG(seed, 0))}
	for i := range n.engines {
		gid := verbs.GIDFromAddr(hosts[i].Addr())
		n.engines[i] = New(Config{
			GID: gid, MaxReads: 8 << i,
			NewID:  func() uint32 { return n.rand.Uint32N(256) }, // Few enough to collide.
			MaxMTU: func(verbs.GID) verbs.MTU { return verbs.MaxMTU },
			Send: func(_ verbs.GID, msg []byte, _ bool) {
				msg = bytes.Clone(msg)
				for range [...]int{0, 1, 1, 1, 2}[n.rand.IntN(5)] {
					n.within([...]time.Duration{ms, ms, 50 * ms, 3 * time.Second}[n.rand.IntN(4)], func() {
						n.must(n.engines[1-i].Receive(n.now, gid, msg))
					})
				}
			},
		})
	}
	return n
}

func (n *network) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// within runs do at a random time up to d from now.
func (n *network) within(d time.Duration, do func()) {
	at := n.now + mono.Time(n.rand.Int64N(int64(d)))
	i, _ := slices.BinarySearchFunc(n.agenda, at, func(a action, at mono.Time) int { return int(a.at - at) })
	n.agenda = slices.Insert(n.agenda, i, action{at, do})
}

// soon runs do inside the current callback, or a little later.
func (n *network) soon(do func()) {
	if n.rand.IntN(2) == 0 {
		do()
	} else {
		n.within(2*time.Second, do)
	}
}

// run goes on until nothing is left to happen.
func (n *network) run() {
	for {
		deadline := min(n.engines[0].Deadline(), n.engines[1].Deadline())
		switch {
		case len(n.agenda) > 0 && n.agenda[0].at <= deadline:
			next := n.agenda[0]
			n.agenda, n.now = n.agenda[1:], next.at
			next.do()
		case deadline == mono.Never:
			return
		default:
			n.now = deadline
			n.engines[0].HandleTimeout(n.now)
			n.engines[1].HandleTimeout(n.now)
		}
		checkTables(n.t, n.engines[0])
		checkTables(n.t, n.engines[1])
	}
}

// side is what the application at one end of a call saw.
type side struct {
	conn   *Conn
	params Params
	attr   verbs.QPAttr
	events []EventType
	err    error
}

// call is one attempt to connect.
type call struct {
	client, server side
	requests       int
	refuse         bool
}

func (n *network) params(data byte) Params {
	r := n.rand
	return Params{
		QPN: verbs.QPN(r.Uint32N(1 << 24)), PSN: verbs.PSN(r.Uint32N(1 << 24)), MTU: 256 << r.IntN(5), Timeout: verbs.AckTimeout(r.IntN(32)),
		Retry: r.IntN(8), RNRRetry: r.IntN(8), MaxReads: r.IntN(20), MaxPeerReads: r.IntN(20), PrivateData: []byte{data},
	}
}

// start makes 40 calls, in both directions. Each one's number is its private data. Every end
// that comes into being is passed to opened, and the error of every later step to check.
func (n *network) start(opened func(*Conn), check func(error)) []call {
	calls := make([]call, 40)
	for i, e := range n.engines {
		_, err := e.Listen(hosts[i].Port(), len(calls), func(conn *Conn) {
			c := &calls[conn.PrivateData()[0]]
			s := &c.server
			c.requests++
			s.conn, s.attr = conn, conn.QPAttr(s.params)
			conn.SetHandler(func(e Event) { s.events, s.err = append(s.events, e.Type), e.Err })
			opened(conn)
			n.soon(func() {
				if c.refuse {
					check(conn.Reject(n.now, verbs.RejectByApplication, s.params.PrivateData))
				} else {
					check(conn.Accept(n.now, s.params))
				}
			})
		})
		n.must(err)
	}
	for i := range calls {
		calls[i] = call{client: side{params: n.params(byte(i))}, server: side{params: n.params(byte(i))}, refuse: i%5 == 0}
		s, from, to := &calls[i].client, hosts[i%2], hosts[1-i%2]
		n.within(time.Second, func() {
			var err error
			s.conn, err = n.engines[i%2].Connect(n.now, to.Addr().As16(), from, to, s.params, func(e Event) {
				if s.events, s.err = append(s.events, e.Type), e.Err; e.Type == Response {
					s.attr = s.conn.QPAttr(s.params)
					n.soon(func() { check(s.conn.Establish(n.now)) })
				}
			})
			n.must(err)
			opened(s.conn)
		})
	}
	return calls
}

func (c *call) checkOutcome(t *testing.T, number byte) {
	a, b := &c.client, &c.server
	if c.requests != 1 {
		t.Fatalf("call %d made %d requests", number, c.requests)
	}
	if c.refuse {
		rej, ok := errors.AsType[*verbs.RejectError](a.err)
		if !ok || rej.Reason != verbs.RejectByApplication || rej.PrivateData[0] != number || len(a.events) != 1 || len(b.events) != 0 {
			t.Fatalf("refused call %d saw %v (%v) and %v", number, a.events, a.err, b.events)
		}
		return
	}
	if !slices.Equal(a.events, []EventType{Response}) || !slices.Equal(b.events, []EventType{Established}) {
		t.Fatalf("call %d saw %v (%v) and %v (%v)", number, a.events, a.err, b.events, b.err)
	}
	for _, pair := range [][2]*side{{a, b}, {b, a}} {
		x, y := pair[0], pair[1]
		want := verbs.QPAttr{
			Dest: verbs.AHAttr{GID: y.conn.LocalAddr().Addr().As16()}, DestQPN: y.params.QPN, RecvPSN: y.attr.SendPSN, SendPSN: y.params.PSN,
			MTU: a.params.MTU, Timeout: a.params.Timeout, Retry: a.params.Retry, RNRRetry: y.params.RNRRetry,
			MaxReads: min(x.params.MaxReads, y.params.MaxPeerReads, 8), MaxPeerReads: y.attr.MaxReads,
		}
		if x.attr != want || x.conn.PrivateData()[0] != number {
			t.Fatalf("call %d: got %+v, want %+v", number, x.attr, want)
		}
	}
}

func TestBothSidesAgreeUnderFaults(t *testing.T) {
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			n := newNetwork(t, seed)
			calls := n.start(func(*Conn) {}, n.must)
			n.run()
			for i := range calls {
				c := &calls[i]
				c.checkOutcome(t, byte(i))
				if i%3 != 0 {
					c.client.conn.Close(n.now)
				}
				if i%3 != 1 {
					c.server.conn.Close(n.now)
				}
			}
			n.run()
			for i, c := range calls {
				if left := []side{c.client, c.server}; !c.refuse && i%3 != 2 {
					wantError(t, left[i%3].err, verbs.ErrDisconnected)
				}
			}
			checkEmpty(t, n.engines[0])
			checkEmpty(t, n.engines[1])
		})
	}
}

func TestClosingAtAnyMomentLeavesNothingBehind(t *testing.T) {
	stories := []string{
		"[]", "[Failed]", "[Response]", "[Response Failed]", "[Response Disconnected]", "[Established]", "[Established Disconnected]",
	}
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			n := newNetwork(t, seed)
			calls := n.start(func(c *Conn) {
				n.within(ms<<n.rand.IntN(14), func() {
					c.Close(n.now)
					c.SetHandler(func(e Event) { t.Errorf("%v after Close", e) })
				})
			}, func(error) {})
			n.run()
			for i, c := range calls {
				if c.requests > 1 || !slices.Contains(stories, fmt.Sprintf("%v", c.client.events)) || !slices.Contains(stories, fmt.Sprintf("%v", c.server.events)) {
					t.Errorf("call %d made %d requests, and saw %v and %v", i, c.requests, c.client.events, c.server.events)
				}
			}
			checkEmpty(t, n.engines[0])
			checkEmpty(t, n.engines[1])
		})
	}
}
