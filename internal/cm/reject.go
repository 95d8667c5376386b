package cm

import (
	"encoding/binary"
	"fmt"

	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/internal/wire/mad"
	"github.com/weft/weft/verbs"
)

// sendREJ tells the peer that the handshake is off, and keeps the reason for repeatREJ. The
// caller then ends c.
func (c *Conn) sendREJ(reason verbs.RejectReason, data []byte) {
	c.reason, c.rejectData = reason, data
	subject := mad.SubjectOther
	switch c.state {
	case requestReceived:
		subject = mad.SubjectREQ
	case replyReceived:
		subject = mad.SubjectREP
	default:
	}
	c.send(c.rej(subject, reason), false)
}

// repeatREJ answers a handshake message for a connection in time-wait.
func (c *Conn) repeatREJ(subject mad.Subject) {
	reason := c.reason
	// Linux matches a timeout by the sender's ID, which it does not have before the REP.
	if reason == 0 || reason == verbs.RejectTimeout && subject == mad.SubjectREQ {
		reason = verbs.RejectStale
	}
	c.send(c.rej(subject, reason), true)
}

func (c *Conn) rej(subject mad.Subject, reason verbs.RejectReason) *mad.REJ {
	m := &mad.REJ{CommIDs: c.ids(), Subject: subject, Reason: reason}
	if reason == verbs.RejectTimeout {
		m.Info = binary.BigEndian.AppendUint64(nil, c.engine.cfg.GUID)
	}
	copy(m.PrivateData[:], c.rejectData)
	return m
}

func (e *Engine) receiveREJ(now mono.Time, from verbs.GID, m *mad.REJ) {
	c := e.findEarly(from, m.CommIDs)
	if c == nil {
		return
	}
	var err error = &verbs.RejectError{Reason: m.Reason, PrivateData: m.PrivateData[:]}
	if c.state == established { // The peer gave up while the RTU was on its way.
		err = fmt.Errorf("%w: %w", verbs.ErrDisconnected, err)
	}
	c.fail(now, err)
}
