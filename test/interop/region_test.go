//go:build linux

package interop

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"os"
	"testing"

	"github.com/weft/weft/rdma"
	"github.com/weft/weft/verbs"
)

func noise(size int, seed byte) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // It never fails.
	return data
}

func sameBytes(t *testing.T, what string, got, want []byte) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d bytes, want %d", what, len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			t.Fatalf("%s has %#02x at byte %d of %d, want %#02x", what, got[i], i, len(got), want[i])
		}
	}
}

// openDomain returns a domain on a roce device that closes with the test.
func openDomain(t *testing.T, addr netip.Addr) *rdma.PD {
	t.Helper()
	dev, err := rdma.Open("roce", &rdma.Options{Addr: addr})
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("counters: %+v", dev.Counters())
		}
		check(t, dev.Close())
	})
	pd, err := dev.AllocPD()
	check(t, err)
	return pd
}

// linuxRegion is memory in the guest, and Weft's connection to it.
type linuxRegion struct {
	*rdma.Conn
	remote verbs.Remote
	server *process
	file   string
}

func dialLinux(t *testing.T, n network, content []byte) *linuxRegion {
	t.Helper()
	r, addr := &linuxRegion{file: sharedFile(t, content)}, freshPort(n.guest)
	r.server = listenInGuest(t, addr, peerProgram(), "serve", addr.Addr().String(), portOf(addr), r.file)
	var err error
	r.Conn, err = rdma.Dial(patient(t), "roce", addr.String(), &rdma.ConnOptions{PD: openDomain(t, n.host)})
	check(t, err)
	r.remote, err = verbs.ParseRemote(r.PrivateData())
	check(t, err)
	return r
}

// local registers data for the connection's own requests.
func (r *linuxRegion) local(t *testing.T, data []byte) verbs.SGE {
	t.Helper()
	mr, err := r.PD().Register(data, verbs.LocalWrite)
	check(t, err)
	return mr.SGE(0, len(data))
}

// finish disconnects, and returns the region's bytes as the guest sees them.
func (r *linuxRegion) finish(t *testing.T) []byte {
	t.Helper()
	check(t, r.Close())
	r.server.succeed()
	content, err := os.ReadFile(r.file)
	check(t, err)
	return content
}

// visit is a connection from the guest to a region of Weft's. Running it updates region and local.
type visit struct {
	region   []byte // In Weft.
	local    []byte // In the guest.
	steps    []string
	wrongKey bool
}

// run returns the line that the guest prints for each step.
func (v *visit) run(t *testing.T, n network) []string {
	t.Helper()
	pd, addr := openDomain(t, n.host), freshPort(n.host)
	mr, err := pd.Register(bytes.Clone(v.region), verbs.RemoteAll)
	check(t, err)
	remote := mr.Remote()
	if v.wrongKey {
		remote.RKey ^= 1
	}
	listener, err := rdma.Listen("roce", addr.String(), &rdma.ListenOptions{PD: pd})
	check(t, err)

	file := sharedFile(t, v.local)
	client := startInGuest(t, append([]string{peerProgram(), "dial", addr.Addr().String(), portOf(addr), file}, v.steps...)...)
	_, err = listener.Accept(patient(t), &rdma.ConnOptions{PrivateData: remote.Bytes()})
	check(t, err)
	lines := client.succeed()

	v.region = mr.Bytes()
	check(t, mr.Close())
	v.local, err = os.ReadFile(file)
	check(t, err)
	return lines
}
