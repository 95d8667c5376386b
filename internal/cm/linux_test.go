package cm

import (
	"bytes"
	"net/netip"
	"os"
	"testing"

	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/internal/wire/mad"
	"github.com/weft/weft/internal/wire/pcap"
	"github.com/weft/weft/internal/wire/roce"
	"github.com/weft/weft/verbs"
)

// rping describes a capture of Linux connecting to Linux.
type rping struct {
	file                 string
	client, server       string
	clientID, serverID   uint32
	qpn                  verbs.QPN
	clientPSN, serverPSN verbs.PSN
}

var rpings = []rping{
	{"roce-rping.pcap", "192.0.2.12:34153", "192.0.2.11:7174", 0x2bce85ce, 0xd72380ba, 0x11, 0xc01318, 0x64c969},
	{"roce-rping-ipv6.pcap", "[2001:db8:1::12]:52047", "[2001:db8:1::11]:7174", 0x2ace85ce, 0xd52380ba, 0x19, 0x18554a, 0x0df2b0},
}

// load returns the capture's CM messages by kind, and the PSN of the client's first data packet.
func (r rping) load(p *peer) (msgs map[mad.Attribute][]byte, firstPSN verbs.PSN) {
	file, err := os.ReadFile("../../testdata/captures/" + r.file)
	p.must(err)
	frames, err := pcap.Read(bytes.NewReader(file))
	p.must(err)
	msgs = map[mad.Attribute][]byte{}
	for _, raw := range frames {
		f, err := roce.ParseFrame(raw)
		p.must(err)
		var h ib.Header
		payload, err := h.Decode(f.Packet[:len(f.Packet)-roce.ICRCSize])
		p.must(err)
		if h.DestQP == 1 {
			m, _, err := mad.ParseCM(payload)
			p.must(err)
			msgs[m.Attribute()] = payload
		} else if firstPSN == 0 {
			firstPSN = h.PSN
		}
	}
	return msgs, firstPSN
}

// expectBytes compares the next packet with a captured one, from an offset on.
func (p *peer) expectBytes(want []byte, from int) {
	p.t.Helper()
	if got := p.Next(); !bytes.Equal(got.raw[from:], want[from:]) {
		p.t.Fatalf("%T is\n%x, but Linux sent\n%x", got.msg, got.raw, want)
	}
}

func TestAnswersALinuxClientAsLinuxDid(t *testing.T) {
	for _, r := range rpings {
		p := newPeer(t)
		msgs, firstPSN := r.load(p)
		client, server := netip.MustParseAddrPort(r.client), netip.MustParseAddrPort(r.server)
		p.gid, p.nextID, p.engine.cfg.GUID = client.Addr().As16(), r.serverID, 0xfffe000111
		p.engine.cfg.MaxMTU = func(verbs.GID) verbs.MTU { return 4096 }
		var c *Conn
		_, err := p.engine.Listen(7174, 1, func(request *Conn) { c = request })
		p.must(err)

		p.must(p.engine.Receive(p.now, p.gid, msgs[mad.AttrREQ]))
		c.SetHandler(p.record)
		params := Params{QPN: r.qpn, PSN: r.serverPSN, RNRRetry: 7, MaxReads: 16, MaxPeerReads: 16}
		want := verbs.QPAttr{
			Dest: verbs.AHAttr{GID: p.gid}, DestQPN: r.qpn, MTU: 4096, RecvPSN: firstPSN, SendPSN: r.clientPSN,
			Timeout: 19, Retry: 7, RNRRetry: 7, MaxReads: 1, MaxPeerReads: 1,
		}
		if got := c.QPAttr(params); got != want || c.LocalAddr() != server || c.RemoteAddr() != client {
			t.Errorf("%v to %v with %+v, want %+v", c.RemoteAddr(), c.LocalAddr(), got, want)
		}
		p.must(c.Accept(p.now, params))
		p.expectBytes(msgs[mad.AttrREP], 0)
		p.must(p.engine.Receive(p.now, p.gid, msgs[mad.AttrRTU]))
		p.ExpectEvent(Established)
		p.must(p.engine.Receive(p.now, p.gid, msgs[mad.AttrDREQ]))
		p.expectBytes(msgs[mad.AttrDREP], 0)
		p.ExpectEvent(Disconnected, verbs.ErrDisconnected)
	}
}

func TestConnectsToALinuxServerAsLinuxDid(t *testing.T) {
	for _, r := range rpings {
		p := newPeer(t)
		msgs, firstPSN := r.load(p)
		client, server := netip.MustParseAddrPort(r.client), netip.MustParseAddrPort(r.server)
		p.gid, p.nextID = server.Addr().As16(), r.clientID
		p.engine.cfg.GID, p.engine.cfg.GUID = client.Addr().As16(), 0xfffe000112

		params := Params{QPN: r.qpn, PSN: r.clientPSN, MTU: 4096, Timeout: 19, Retry: 7, RNRRetry: 7, MaxReads: 1, MaxPeerReads: 1}
		c, err := p.engine.Connect(p.now, p.gid, client, server, params, p.record)
		p.must(err)
		m, _, err := mad.ParseCM(msgs[mad.AttrREQ])
		p.must(err)
		req := m.(*mad.REQ)
		req.ReceiverTimeout, req.SenderTimeout, req.MaxCMRetries, req.Primary.FlowLabel = 18, 18, 14, 0 // Our own choices.
		p.Expect(req)

		p.must(p.engine.Receive(p.now, p.gid, msgs[mad.AttrREP]))
		p.ExpectEvent(Response)
		want := verbs.QPAttr{
			Dest: verbs.AHAttr{GID: p.gid}, DestQPN: r.qpn, MTU: 4096, RecvPSN: r.clientPSN, SendPSN: firstPSN,
			Timeout: 19, Retry: 7, RNRRetry: 7, MaxReads: 1, MaxPeerReads: 1,
		}
		if got := c.QPAttr(params); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		const afterTID = 16
		p.must(c.Establish(p.now))
		p.expectBytes(msgs[mad.AttrRTU], afterTID)
		c.Close(p.now)
		p.expectBytes(msgs[mad.AttrDREQ], afterTID)
		p.must(p.engine.Receive(p.now, p.gid, msgs[mad.AttrDREP]))
		p.ExpectClosing(0)
	}
}
