package cm

import (
	"errors"
	"testing"
	"time"

	"github.com/weft/weft/internal/wire/mad"
	"github.com/weft/weft/verbs"
)

var theirDREQ = &mad.DREQ{CommIDs: inbound, QPN: 0x11}

func (p *peer) ExpectClosing(n int) {
	p.t.Helper()
	if got := p.engine.Closing(); got != n {
		p.t.Fatalf("Closing is %d, want %d", got, n)
	}
}

func TestCloseDuringHandshakeSendsOneREJ(t *testing.T) {
	for s, want := range map[state]*mad.REJ{
		requestSent:     {CommIDs: mad.CommIDs{Sender: ourID}, Subject: mad.SubjectOther, Reason: verbs.RejectTimeout, Info: guidInfo},
		replyReceived:   {CommIDs: outbound, Subject: mad.SubjectREP, Reason: verbs.RejectByApplication},
		requestReceived: {CommIDs: outbound, Subject: mad.SubjectREQ, Reason: verbs.RejectByApplication},
		replySent:       {CommIDs: outbound, Subject: mad.SubjectOther, Reason: verbs.RejectByApplication},
	} {
		p := newPeer(t)
		c := p.Reach(s)
		c.Close(p.now)
		c.Close(p.now)
		p.Expect(want)
		wantError(t, c.Accept(p.now, ours), verbs.ErrClosed, verbs.ErrInvalid)
		p.ExpectSilence(time.Hour)
		checkEmpty(t, p.engine)
	}
}

func TestMRAForAnAbandonedRequestDrawsTheREJAgain(t *testing.T) {
	p := newPeer(t)
	p.Reach(requestSent).Close(p.now)
	p.Next()
	p.Send(&mad.MRA{CommIDs: inbound})
	p.ExpectAgain(&mad.REJ{CommIDs: outbound, Subject: mad.SubjectOther, Reason: verbs.RejectTimeout, Info: guidInfo})
}

func TestDREQIsRepeatedUntilDREP(t *testing.T) {
	p := newPeer(t)
	c := p.Reach(disconnecting)
	c.Close(p.now)
	c.SetHandler(p.record)
	p.Advance(20 * ms)
	p.ExpectAgain(&mad.DREQ{CommIDs: outbound, QPN: 0x99})
	p.Send(theirREP()) // The RTU was lost too.
	p.ExpectAgain(&mad.RTU{CommIDs: outbound})
	p.ExpectClosing(1)
	p.Send(&mad.DREP{CommIDs: inbound})
	p.ExpectClosing(0)
	p.ExpectSilence(time.Hour)
	checkEmpty(t, p.engine)
}

func TestUnansweredDREQEndsQuietly(t *testing.T) {
	p := newPeer(t)
	p.Reach(disconnecting)
	p.Advance(5*time.Second - 1)
	if n := len(p.Repeats(mad.AttrDREQ)); n != 9 {
		t.Errorf("%d repeats", n)
	}
	p.ExpectClosing(1)
	p.ExpectSilence(1)
	p.ExpectClosing(0)
}

func TestEveryDREQDrawsADREP(t *testing.T) {
	p := newPeer(t)
	p.Send(theirDREQ) // For no connection.
	p.Expect(&mad.DREP{CommIDs: outbound})
	c := p.Reach(established)
	p.Send(&mad.DREQ{CommIDs: inbound, QPN: 0x12}) // For another queue pair.
	p.Expect(&mad.DREP{CommIDs: outbound})
	p.ExpectSilence(0)
	p.Send(theirDREQ)
	p.Expect(&mad.DREP{CommIDs: outbound})
	p.ExpectEvent(Disconnected, verbs.ErrDisconnected)
	p.Send(theirDREQ)
	p.ExpectAgain(&mad.DREP{CommIDs: outbound})
	c.Close(p.now)
	p.ExpectSilence(time.Hour)
}

func TestCrossingDREQsEndAtOnce(t *testing.T) {
	p := newPeer(t)
	p.Reach(disconnecting)
	p.Send(theirDREQ)
	p.Expect(&mad.DREP{CommIDs: outbound})
	p.ExpectClosing(0)
}

func TestDREQThatOvertakesTheRTUEstablishesFirst(t *testing.T) {
	p := newPeer(t)
	p.Reach(replySent)
	p.Send(theirDREQ)
	p.Expect(&mad.DREP{CommIDs: outbound})
	p.ExpectEvent(Established)
	p.ExpectEvent(Disconnected, verbs.ErrDisconnected)
	p.Send(&mad.RTU{CommIDs: inbound})
	p.ExpectSilence(time.Minute)
	p.Send(theirREQ()) // A late copy makes no second request.
	p.ExpectAgain(&mad.REJ{CommIDs: outbound, Reason: verbs.RejectStale})
}

func TestCloseInAHandlerStopsLaterEvents(t *testing.T) {
	p := newPeer(t)
	c := p.Reach(replySent)
	c.SetHandler(func(e Event) { p.record(e); c.Close(p.now) })
	p.Send(theirDREQ)
	p.Expect(&mad.DREP{CommIDs: outbound})
	p.ExpectEvent(Established)
	p.ExpectSilence(time.Hour)
}

func TestUnreachableEndsEveryStateWithoutAPacket(t *testing.T) {
	cause := errors.New("port unreachable")
	for s := range ended {
		p := newPeer(t)
		p.Reach(s)
		p.engine.Unreachable(p.now, stranger, cause)
		p.ExpectSilence(0)
		p.engine.Unreachable(p.now, p.gid, cause)
		switch {
		case s < established:
			p.ExpectEvent(Failed, verbs.ErrUnreachable, cause)
		case s == established:
			p.ExpectEvent(Disconnected, verbs.ErrDisconnected, cause)
		}
		p.ExpectClosing(0)
		p.ExpectSilence(time.Hour)
		checkEmpty(t, p.engine)
	}
}

func TestUnreachableSparesWhatItsHandlersStart(t *testing.T) {
	p := newPeer(t)
	first, second := p.Reach(requestSent), p.Reach(requestSent)
	first.SetHandler(func(Event) {
		second.Close(p.now)
		p.Next()
		p.Reach(requestSent)
	})
	p.engine.Unreachable(p.now, p.gid, nil)
	p.ExpectSilence(0)
	p.Advance(20 * ms)
	if n := len(p.Repeats(mad.AttrREQ)); n != 1 || len(p.engine.timeWait) != 2 {
		t.Errorf("%d connections go on and %d have ended, want 1 and 2", n, len(p.engine.timeWait))
	}
}
