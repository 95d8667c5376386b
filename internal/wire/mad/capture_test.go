package mad

import (
	"bytes"
	"net/netip"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/internal/wire/pcap"
	"github.com/weft/weft/internal/wire/roce"
	"github.com/weft/weft/verbs"
)

// captured returns the datagrams to QP 1 in a capture of Linux.
func captured(t testing.TB, name string) (msgs [][]byte) {
	t.Helper()
	file, err := os.ReadFile("../../../testdata/captures/" + name)
	if err != nil {
		t.Fatal(err)
	}
	frames, err := pcap.Read(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	for _, raw := range frames {
		f, err := roce.ParseFrame(raw)
		if err != nil {
			t.Fatal(err)
		}
		var h ib.Header
		payload, err := h.Decode(f.Packet[:len(f.Packet)-roce.ICRCSize])
		if err != nil {
			t.Fatal(err)
		}
		if h.DestQP == 1 && h.QKey == QKey {
			msgs = append(msgs, payload)
		}
	}
	return msgs
}

func TestLinuxMessagesDecodeAndEncodeExactly(t *testing.T) {
	for _, c := range []struct {
		file           string
		tid            uint64
		ids            CommIDs
		client, server string
		qpn            verbs.QPN
		reqPSN, repPSN verbs.PSN
		flow           uint32
	}{
		{"roce-rping.pcap", 0x2ce85ce2b, CommIDs{0x2bce85ce, 0xd72380ba}, "192.0.2.12:34153", "192.0.2.11", 0x11, 0xc01318, 0x64c969, 0x043bd},
		{"roce-rping-ipv6.pcap", 0x2ce85ce2a, CommIDs{0x2ace85ce, 0xd52380ba}, "[2001:db8:1::12]:52047", "2001:db8:1::11", 0x19, 0x18554a, 0x0df2b0, 0x8ba97},
	} {
		t.Run(c.file, func(t *testing.T) {
			ip := IPHeader{Src: netip.MustParseAddrPort(c.client), Dst: netip.MustParseAddr(c.server)}
			req := &REQ{
				Sender: c.ids.Sender, ServiceID: 0x1061c06, GUID: 0xfffe000112, QPN: c.qpn, PSN: c.reqPSN, PKey: 0xffff, MTU: 4096,
				ResponderResources: 1, InitiatorDepth: 1, Retry: 7, RNRRetry: 7, ReceiverTimeout: 20, SenderTimeout: 20, MaxCMRetries: 15,
				Primary: Path{
					SenderLID: 0xffff, ReceiverLID: 0xffff, SenderGID: ip.Src.Addr().As16(), ReceiverGID: ip.Dst.As16(),
					FlowLabel: c.flow, HopLimit: 64, AckTimeout: 19,
				},
			}
			ip.Encode(req.PrivateData[:])
			want := []CMMessage{
				req,
				&REP{
					CommIDs: c.ids.Reverse(), GUID: 0xfffe000111, QPN: c.qpn, PSN: c.repPSN,
					ResponderResources: 1, InitiatorDepth: 1, RNRRetry: 7, AckDelay: 15,
				},
				&RTU{CommIDs: c.ids},
				&DREQ{CommIDs: c.ids, QPN: c.qpn},
				&DREP{CommIDs: c.ids.Reverse()},
			}
			msgs := captured(t, c.file)
			if len(msgs) != len(want) {
				t.Fatalf("%d datagrams, want %d", len(msgs), len(want))
			}
			var out [Size]byte
			for i, msg := range msgs {
				got, tid, err := ParseCM(msg)
				if diff := cmp.Diff(want[i], got); diff != "" || tid != c.tid || err != nil {
					t.Errorf("%T: TID %#x, error %v, (-want +got):\n%s", want[i], tid, err, diff)
				}
				if EncodeCM(&out, c.tid, want[i]); !bytes.Equal(out[:], msg) {
					t.Errorf("%T encodes as\n%x, want\n%x", want[i], out, msg)
				}
			}
			got, rest, err := ParseIPHeader(msgs[0][Size-REQDataSize:])
			if got != ip || len(rest) != 56 || err != nil {
				t.Errorf("IP header %v, %d bytes after it, error %v", got, len(rest), err)
			}
		})
	}
}
