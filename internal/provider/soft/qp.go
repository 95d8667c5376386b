//go:build linux

package soft

import (
	"errors"
	"fmt"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/verbs"
)

// QP implements provider.QP around a transport engine.
type QP struct {
	dev            *Device
	sendCQ, recvCQ *cq
	closed         bool

	// An RC queue pair has these from StateRTR until it is reset.
	route   Route
	express Express // The route again, if it is one.
	path    *Path
	member  int // Its index in path.members.

	conn        *conn // If a connection manager set it up.
	keepAlive   bool
	revocation  Revocation // The last that found the peer copying.
	revocations uint

	unread Ack // One that the engine has yet to be given. The QP is then in the device's ackers.

	// Which of the device's lists it is in.
	sending, responding, acking, timed bool

	engine transport.QP
}

func (p *pd) CreateQP(c provider.QPConfig) (provider.QP, error) {
	d := p.dev
	qp := &QP{dev: d}
	qp.sendCQ, _ = c.SendCQ.(*cq)
	qp.recvCQ, _ = c.RecvCQ.(*cq)
	return qp, d.control(func() error {
		if err := qp.check(&c); err != nil {
			return err
		}
		qp.engine.Init(&d.port, transport.Config{
			Type: c.Type, Number: d.newQPN(), Domain: p.domain, Cap: c.Cap, SignalAll: c.SignalAll,
			SendCQ: qp.sendCQ.entries, RecvCQ: qp.recvCQ.entries, Owner: (*owner)(qp),
		})
		d.qps.add(qp)
		return nil
	})
}

func (qp *QP) check(c *provider.QPConfig) error {
	if c.Type != verbs.RC && c.Type != verbs.UD {
		return fmt.Errorf("%w: queue pairs of type %v", errors.ErrUnsupported, c.Type)
	}
	if qp.dev.qps.count == maxQP {
		return fmt.Errorf("%w: a device holds at most %d queue pairs", verbs.ErrInvalid, maxQP)
	}
	for _, q := range []*cq{qp.sendCQ, qp.recvCQ} {
		if q == nil || q.dev != qp.dev {
			return fmt.Errorf("%w: the completion queue belongs to another device", verbs.ErrInvalid)
		}
		if q.entries.Overrun() {
			return q.overrunError()
		}
	}
	for _, limit := range []struct {
		name        string
		value, most int
	}{
		{"MaxSendWR", c.Cap.MaxSendWR, maxCap.MaxSendWR},
		{"MaxRecvWR", c.Cap.MaxRecvWR, maxCap.MaxRecvWR},
		{"MaxSendSGE", c.Cap.MaxSendSGE, maxCap.MaxSendSGE},
		{"MaxRecvSGE", c.Cap.MaxRecvSGE, maxCap.MaxRecvSGE},
		{"MaxInline", c.Cap.MaxInline, maxCap.MaxInline},
	} {
		if limit.value < 0 || limit.value > limit.most {
			return fmt.Errorf("%w: %s is %d, and this device takes at most %d", verbs.ErrInvalid, limit.name, limit.value, limit.most)
		}
	}
	return nil
}

// newQPN picks a free number at random. 0 and 1 are for management, and the last for multicast.
func (d *Device) newQPN() verbs.QPN {
	for {
		qpn := verbs.QPN(d.info.Slot<<indexBits | d.random.IntN(1<<indexBits))
		if qpn > ManagementQP && qpn != verbs.Max24 && d.qps.find(qpn) == nil {
			return qpn
		}
	}
}

// Engine is for the link, which may look but not change.
func (qp *QP) Engine() *transport.QP { return &qp.engine }

// Route returns what the link's Connect did, or nil.
func (qp *QP) Route() Route { return qp.route }

// Number implements provider.QP.
func (qp *QP) Number() verbs.QPN { return qp.engine.Number() }

// Attr implements provider.QP.
func (qp *QP) Attr() (attr verbs.QPAttr) {
	qp.dev.Synchronise(func() { attr = *qp.engine.Attr() })
	return attr
}

// Err implements provider.QP.
func (qp *QP) Err() (err error) {
	qp.dev.Synchronise(func() { err = qp.engine.Err() })
	return err
}

// PostSend implements provider.QP.
func (qp *QP) PostSend(wrs []verbs.SendWR) (n int, err error) {
	d := qp.dev
	d.lock.Lock()
	if qp.express != nil {
		n = qp.express.Post(wrs)
	}
	if n < len(wrs) {
		n, err = qp.enqueue(wrs, n)
	}
	d.noteCall(true)
	if d.noteWork(); d.pending() {
		if d.transmit(true); !d.driven.Load() {
			d.calledAt = d.Now()
		}
	}
	d.handOver()
	d.lock.Unlock()
	return n, err
}

// enqueue posts the requests after the first n, and returns how many are then taken.
func (qp *QP) enqueue(wrs []verbs.SendWR, n int) (_ int, err error) {
	d, e := qp.dev, &qp.engine
	if qp.closed {
		return n, verbs.ErrClosed
	}
	for d.readAck(qp); n < len(wrs); n++ {
		if e.Type() == verbs.UD {
			if err = qp.checkDestination(wrs[n].To); err != nil {
				break
			}
		}
		if err = e.PostSend(&wrs[n]); err != nil {
			break
		}
	}
	d.Recent()
	d.startSending(qp)
	return n, err
}

func (qp *QP) checkDestination(to verbs.Destination) error {
	if a := qp.dev.ahs[to.AH]; a == nil || a.domain != qp.engine.Domain() {
		return fmt.Errorf("%w: the datagram's To names no open address handle of this protection domain", verbs.ErrInvalid)
	}
	if to.QPN > verbs.Max24 {
		return fmt.Errorf("%w: queue pair number %#x has more than 24 bits", verbs.ErrInvalid, to.QPN)
	}
	return nil
}

func (d *Device) startSending(qp *QP) {
	if qp.engine.Type() == verbs.UD {
		d.sendDatagrams(qp)
	} else {
		d.schedule(qp)
	}
}

// PostRecv implements provider.QP.
func (qp *QP) PostRecv(wrs []verbs.RecvWR) (n int, err error) {
	d := qp.dev
	d.lock.Lock()
	if qp.closed {
		err = verbs.ErrClosed
	}
	for err == nil && n < len(wrs) {
		if err = qp.engine.PostRecv(&wrs[n]); err == nil {
			n++
		}
	}
	if d.overrun {
		d.handOver()
	}
	d.lock.Unlock()
	return n, err
}
