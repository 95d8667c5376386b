package cm

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/mono"
	"github.com/weft/weft/internal/wire/mad"
	"github.com/weft/weft/verbs"
)

func TestActiveHandshake(t *testing.T) {
	p := newPeer(t)
	params := ours
	params.PrivateData, params.MaxPeerReads = []byte("hello"), 300
	c, err := p.engine.Connect(p.now, p.gid, ourAddr, theirAddr, params, p.record)
	p.must(err)
	req := &mad.REQ{
		Sender: ourID, ServiceID: 0x1061f40, GUID: ourGUID, QPN: 0x11, PSN: 0x111, PKey: 0xffff, MTU: 1024,
		Retry: 6, RNRRetry: 5, InitiatorDepth: 4, ResponderResources: 16, ReceiverTimeout: 18, SenderTimeout: 18, MaxCMRetries: 14,
		Primary: mad.Path{SenderLID: 0xffff, ReceiverLID: 0xffff, SenderGID: ourAddr.Addr().As16(), ReceiverGID: p.gid, HopLimit: 64, AckTimeout: 14},
	}
	copy(mad.IPHeader{Src: ourAddr, Dst: theirAddr.Addr()}.Encode(req.PrivateData[:]), "hello")
	p.Expect(req)
	wantError(t, c.Establish(p.now), verbs.ErrInvalid)

	rep := theirREP()
	rep.InitiatorDepth, rep.PrivateData[195] = 200, 1
	p.Send(rep)
	p.ExpectEvent(Response)
	want := verbs.QPAttr{
		Dest: verbs.AHAttr{GID: p.gid}, DestQPN: 0x99, MTU: 1024, RecvPSN: 0x111, SendPSN: 0x999,
		Timeout: 14, Retry: 6, RNRRetry: 2, MaxReads: 3, MaxPeerReads: 16,
	}
	if got := c.QPAttr(params); got != want || !slices.Equal(c.PrivateData(), rep.PrivateData[:]) {
		t.Errorf("got %+v and data %x, want %+v", got, c.PrivateData(), want)
	}
	p.ExpectSilence(time.Second)

	p.Send(rep)
	p.ExpectAgain(&mad.MRA{CommIDs: outbound, Subject: mad.SubjectREP, ServiceTimeout: 22})
	p.must(c.Establish(p.now))
	p.Expect(&mad.RTU{CommIDs: outbound})
	p.Send(rep) // The RTU was lost.
	p.ExpectAgain(&mad.RTU{CommIDs: outbound})
	if d := p.engine.Deadline(); d != mono.Never {
		t.Errorf("an established connection has deadline %d", d)
	}
}

func TestUnansweredREQBacksOffAndFails(t *testing.T) {
	p := newPeer(t)
	c := p.Reach(requestSent)
	p.engine.HandleTimeout(p.now.Add(19 * ms)) // An early call does nothing.
	p.Advance(15*time.Second - 1)
	want := []time.Duration{20 * ms, 60 * ms, 140 * ms, 300 * ms, 620 * ms}
	for at := 1260 * ms; at < 15*time.Second; at += time.Second {
		want = append(want, at)
	}
	if got := p.Repeats(mad.AttrREQ); !slices.Equal(got, want) {
		t.Errorf("repeats at %v, want %v", got, want)
	}
	p.ExpectSilence(0)
	p.Advance(1)
	p.Expect(&mad.REJ{CommIDs: mad.CommIDs{Sender: ourID}, Subject: mad.SubjectOther, Reason: verbs.RejectTimeout, Info: guidInfo})
	err := p.ExpectEvent(Failed, verbs.ErrUnreachable).Err
	if !strings.Contains(err.Error(), "192.0.2.2:8000 in 15s") {
		t.Errorf("error is %q", err)
	}
	wantError(t, c.Establish(p.now), err)
	p.Send(theirREP())
	p.ExpectAgain(&mad.REJ{CommIDs: outbound, Subject: mad.SubjectREP, Reason: verbs.RejectTimeout, Info: guidInfo})
}

func TestMRAExtendsTheWait(t *testing.T) {
	for s, subject := range map[state]mad.Subject{requestSent: mad.SubjectREQ, replySent: mad.SubjectREP} {
		p := newPeer(t)
		repeated := p.Reach(s).pending.Attribute()
		p.Send(&mad.MRA{CommIDs: inbound, Subject: subject, ServiceTimeout: 24})          // 68.7 s.
		p.Send(&mad.MRA{CommIDs: inbound, Subject: subject, ServiceTimeout: 1})           // Shortens nothing.
		p.Send(&mad.MRA{CommIDs: inbound, Subject: mad.SubjectOther, ServiceTimeout: 31}) // Not about this message.
		p.Advance(69 * time.Second)
		if n := len(p.Repeats(repeated)); n != 69 {
			t.Errorf("%d repeats, want one a second", n)
		}
		p.ExpectSilence(0)
		p.Advance(time.Second)
		p.Expect(&mad.REJ{CommIDs: outbound, Subject: mad.SubjectOther, Reason: verbs.RejectTimeout, Info: guidInfo})
		p.ExpectEvent(Failed, verbs.ErrUnreachable)
	}
}

func TestREJFailsConnectWithReasonAndData(t *testing.T) {
	p := newPeer(t)
	p.Reach(requestSent)
	rej := &mad.REJ{CommIDs: mad.CommIDs{Receiver: ourID}, Reason: verbs.RejectByApplication, PrivateData: [148]byte{'n', 'o'}}
	p.Send(rej)
	p.Send(rej)
	got, ok := errors.AsType[*verbs.RejectError](p.ExpectEvent(Failed, verbs.ErrRejected).Err)
	if !ok || got.Reason != verbs.RejectByApplication || !slices.Equal(got.PrivateData, rej.PrivateData[:]) {
		t.Errorf("got %+v", got)
	}
	p.ExpectSilence(time.Hour)
	checkEmpty(t, p.engine)
}

func TestREJAfterTheRTUDisconnects(t *testing.T) {
	p := newPeer(t)
	p.Reach(established)
	p.Send(&mad.REJ{CommIDs: mad.CommIDs{Receiver: ourID}, Reason: verbs.RejectNoListener}) // Drawn by a copy of the REQ.
	p.ExpectSilence(time.Second)
	p.Send(&mad.REJ{CommIDs: inbound, Subject: mad.SubjectOther, Reason: verbs.RejectTimeout})
	p.ExpectEvent(Disconnected, verbs.ErrDisconnected, verbs.ErrRejected)
}

func TestSecondAcceptorIsRejected(t *testing.T) {
	p := newPeer(t)
	p.Reach(established)
	rep := theirREP()
	rep.Sender++
	p.Send(rep)
	p.Expect(&mad.REJ{CommIDs: rep.Reverse(), Subject: mad.SubjectREP, Reason: verbs.RejectInvalidCommID})
}

func TestUnconfirmedResponseExpires(t *testing.T) {
	p := newPeer(t)
	p.Reach(replyReceived)
	p.ExpectSilence(2*time.Minute - 1)
	p.Advance(1)
	p.Expect(&mad.REJ{CommIDs: outbound, Subject: mad.SubjectREP, Reason: verbs.RejectTimeout, Info: guidInfo})
	p.ExpectEvent(Failed, verbs.ErrRejected)
}

func TestConnectChecksItsArguments(t *testing.T) {
	p := newPeer(t)
	for text, spoil := range map[string]func(*Params){
		"limit is 56":     func(a *Params) { a.PrivateData = make([]byte, 57) },
		"MTU is 1500":     func(a *Params) { a.MTU = 1500 },
		"timeout is 32":   func(a *Params) { a.Timeout = 32 },
		"the retry count": func(a *Params) { a.Retry = 8 },
		"RNR retry count": func(a *Params) { a.RNRRetry = -1 },
		"24 bits":         func(a *Params) { a.PSN = 1 << 24 },
		"negative":        func(a *Params) { a.MaxReads = -1 },
	} {
		params := ours
		spoil(&params)
		_, err := p.engine.Connect(p.now, p.gid, ourAddr, theirAddr, params, p.record)
		if wantError(t, err, verbs.ErrInvalid); !strings.Contains(err.Error(), text) {
			t.Errorf("%q lacks %q", err, text)
		}
	}
	for _, local := range []netip.AddrPort{{}, netip.MustParseAddrPort("[2001:db8::1]:1")} {
		_, err := p.engine.Connect(p.now, p.gid, local, theirAddr, ours, p.record)
		wantError(t, err, verbs.ErrInvalid)
	}
	checkEmpty(t, p.engine)
}
