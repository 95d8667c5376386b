//go:build linux

package soft

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/verbs"
)

// Modify implements provider.QP.
func (qp *QP) Modify(attr verbs.QPAttr, mask verbs.QPMask) error {
	return qp.change(&attr, mask, false)
}

// Close implements provider.QP.
func (qp *QP) Close() error {
	return qp.change(&verbs.QPAttr{State: verbs.StateReset}, verbs.MaskState, true)
}

// change applies a modification. If that takes rights away, it then waits until no peer uses them.
func (qp *QP) change(attr *verbs.QPAttr, mask verbs.QPMask, closing bool) error {
	d, e := qp.dev, &qp.engine
	var revocation Revocation
	err := d.control(func() error {
		if qp.closed {
			return verbs.ErrClosed
		}
		if err := e.Check(attr, mask); err != nil {
			return err
		}
		d.transmit(true) // What has been carried out is acknowledged first.
		var route Route
		if mask&verbs.MaskDest != 0 {
			var err error
			if route, err = d.link.Connect(qp, attr); err != nil {
				return err
			}
		}
		stops := mask&verbs.MaskState != 0 && (attr.State == verbs.StateReset || attr.State == verbs.StateError)
		if qp.route != nil && (stops || mask&(verbs.MaskAccess|verbs.MaskPKeyIndex|verbs.MaskMaxPeerReads) != 0) {
			if revocation = qp.route.Revoke(); revocation == nil {
				revocation = qp.revocation
			}
		}
		if err := e.Modify(attr, mask); err != nil {
			// The transmit above has failed the queue pair, which had a route already.
			return err
		}
		if route != nil {
			qp.attach(route)
		}
		if d.startSending(qp); e.State() == verbs.StateReset {
			qp.detach()
		}
		if qp.closed = closing; closing {
			d.qps.remove(e.Number())
		}
		return nil
	})
	return errors.Join(err, revocation.Wait())
}

// rnrBackoff is the longest gap between the tries of a send that waits for ever for a receive. It
// is long enough for both devices to park.
const rnrBackoff = 10 * time.Millisecond

func (qp *QP) attach(route Route) {
	p := route.Path()
	qp.route, qp.path, qp.member = route, p, len(p.members)
	p.members = append(p.members, qp)
	qp.express, _ = route.(Express)
	tuning := route.Tuning()
	tuning.RNRBackoff = rnrBackoff
	qp.engine.Tune(tuning)
}

func (qp *QP) detach() {
	p := qp.path
	if qp.conn = nil; p == nil {
		return
	}
	last := len(p.members) - 1
	p.members[qp.member], p.members[last].member = p.members[last], qp.member
	p.members[last], p.members = nil, p.members[:last]
	qp.route.Close()
	qp.route, qp.express, qp.path, qp.sending, qp.revocation = nil, nil, nil, false, nil
}

// owner is a QP as its engine sees it.
type owner QP

func (o *owner) Event(e verbs.Event) {
	if e.Type == verbs.EventEstablished && o.conn != nil {
		o.conn.notify()
	}
	o.dev.event(e)
}

func (o *owner) Stopped() {
	qp, d := (*QP)(o), o.dev
	cause := qp.engine.Err()
	qp.unread = Ack{}
	if qp.route != nil {
		// The flush gives buffers back to the program, so the peer must have stopped reading them.
		if revocation := qp.route.Revoke(); revocation.Wait() != nil {
			qp.revocation = revocation
		}
		d.activate(qp.path) // Its share of the window is free.
	}
	if qp.keepAlive && errors.Is(cause, verbs.RetryExceeded) && len(qp.path.members) > pingsPerRound {
		qp.path.suspect, d.pingAt = true, min(d.pingAt, d.now)
		d.WakeAt(d.now)
	}
	if qp.keepAlive = false; qp.conn != nil {
		if cause == nil {
			cause = errors.New("the program reset or closed the queue pair")
		}
		qp.conn.report(provider.Broken, fmt.Errorf("%w: %w", verbs.ErrDisconnected, cause))
	}
}
