package transport

import (
	"fmt"
	"time"

	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/verbs"
)

// keepalive tests the peer of an idle RC queue pair, with probes.
type keepalive struct {
	at    mono.Time // When to give up on the last probe.
	tries int       // Probes sent without an answer.
	heard bool      // A packet has arrived since the last Ping.
}

const (
	pingTries  = 8
	minPingGap = 250 * time.Millisecond
)

func (k *keepalive) answered() { k.at, k.heard = mono.Never, true }

// Ping starts a test of the peer, unless a packet has arrived since the last call or requests
// are testing it already. If the peer stays silent, the QP fails with EventQPFatal.
func (q *QP) Ping(now mono.Time) {
	k := &q.ping
	if q.kind == verbs.RC && q.sending() && !k.heard && k.at == mono.Never && q.req.unacked == q.req.high {
		k.at, k.tries = now, 0
		q.handlePingTimer(now)
	}
	k.heard = false
}

func (q *QP) handlePingTimer(now mono.Time) {
	k, gap := &q.ping, max(q.attr.Timeout.Duration(), minPingGap)
	switch {
	case now < k.at:
	case k.tries == pingTries:
		q.Abort(verbs.RetryExceeded, fmt.Errorf("%w: queue pair %#x at %v answered no keep-alive for %v",
			verbs.RetryExceeded, q.attr.DestQPN, q.attr.Dest.GID, (pingTries*gap).Round(time.Millisecond)))
	default:
		k.tries++
		k.at, q.req.probeDue = now.Add(gap), true
	}
}
