//go:build linux

package interop

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

// largeSize is many times what either end keeps in flight, and its last packet needs padding.
const largeSize = 2<<20 + 5

func TestWeftReadsAndWritesLinux(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n network) {
		before, after, read := noise(largeSize, 1), noise(largeSize, 2), make([]byte, largeSize)
		r := dialLinux(t, n, before)
		check(t, r.Read(patient(t), r.local(t, read), r.remote))
		sameBytes(t, "what Weft read", read, before)
		check(t, r.Write(patient(t), r.local(t, after), r.remote))
		sameBytes(t, "what Weft wrote", r.finish(t), after)
	})
}

func TestLinuxReadsAndWritesWeft(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n network) {
		ours, theirs := noise(largeSize, 1), noise(largeSize, 2)
		for step, want := range map[string][]byte{"read": ours, "write": theirs} {
			t.Run(step, func(t *testing.T) {
				v := visit{region: ours, local: theirs, steps: []string{step}}
				if got := v.run(t, n); !slices.Equal(got, []string{"success"}) {
					t.Fatalf("Linux reports %q", got)
				}
				sameBytes(t, "Weft's memory", v.region, want)
				sameBytes(t, "Linux's memory", v.local, want)
			})
		}
	})
}

// atomics run in turn on one word. No value reads the same in both byte orders.
var atomics = []struct {
	op                 verbs.Opcode
	operand, swap, old uint64
}{
	{op: verbs.OpFetchAdd, operand: 0x0000_0001_ffff_ff00, old: firstWord},
	{op: verbs.OpCompareSwap, operand: firstWord, swap: 1, old: 0x0102_0306_0506_0608}, // No match.
	{op: verbs.OpCompareSwap, operand: 0x0102_0306_0506_0608, swap: 0xffff_ffff_ffff_fff0, old: 0x0102_0306_0506_0608},
	{op: verbs.OpFetchAdd, operand: 0x1234, old: 0xffff_ffff_ffff_fff0}, // Wraps.
}

const firstWord, lastWord = 0x0102_0304_0506_0708, 0x1224

// wordRegion returns a word, followed by bytes that no atomic may touch.
func wordRegion(word uint64) []byte {
	return append(binary.NativeEndian.AppendUint64(nil, word), noise(8, 3)...)
}

func TestWeftAtomicsOnLinux(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n network) {
		r := dialLinux(t, n, wordRegion(firstWord))
		for i, a := range atomics {
			var old uint64
			var err error
			if a.op == verbs.OpFetchAdd {
				old, err = r.FetchAdd(patient(t), r.remote, a.operand)
			} else {
				old, err = r.CompareSwap(patient(t), r.remote, a.operand, a.swap)
			}
			if err != nil || old != a.old {
				t.Fatalf("step %d, %v: got %#x, %v; want %#x", i, a.op, old, err, a.old)
			}
		}
		sameBytes(t, "Linux's memory", r.finish(t), wordRegion(lastWord))
	})
}

func TestLinuxAtomicsOnWeft(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n network) {
		v := visit{region: wordRegion(firstWord), local: make([]byte, 8)}
		var want []string
		for _, a := range atomics {
			step := fmt.Sprintf("fetch-add %d", a.operand)
			if a.op == verbs.OpCompareSwap {
				step = fmt.Sprintf("compare-swap %d %d", a.operand, a.swap)
			}
			v.steps = append(v.steps, strings.Fields(step)...)
			want = append(want, fmt.Sprintf("success %#x", a.old))
		}
		if got := v.run(t, n); !slices.Equal(got, want) {
			t.Fatalf("Linux reports %q, want %q", got, want)
		}
		sameBytes(t, "Weft's memory", v.region, wordRegion(lastWord))
	})
}

func TestLinuxRefusesAWrongKey(t *testing.T) {
	needGuest(t)
	for _, op := range []string{"read", "write", "fetch-add"} {
		t.Run(op, func(t *testing.T) {
			ours, theirs := noise(64, 1), noise(64, 2)
			r := dialLinux(t, ipv4, theirs)
			r.remote.RKey ^= 1
			var err error
			switch op {
			case "read":
				err = r.Read(patient(t), r.local(t, ours), r.remote)
			case "write":
				err = r.Write(patient(t), r.local(t, ours), r.remote)
			default:
				_, err = r.FetchAdd(patient(t), r.remote, 1)
			}
			if !errors.Is(err, verbs.RemoteAccessError) {
				t.Fatalf("got %v, want %v", err, verbs.RemoteAccessError)
			}
			sameBytes(t, "Weft's memory", ours, noise(64, 1))
			sameBytes(t, "Linux's memory", r.finish(t), theirs)
		})
	}
}

func TestWeftRefusesAWrongKey(t *testing.T) {
	needGuest(t)
	for _, steps := range [][]string{{"read"}, {"write"}, {"fetch-add", "1"}} {
		t.Run(steps[0], func(t *testing.T) {
			ours, theirs := noise(64, 1), noise(64, 2)
			v := visit{region: ours, local: theirs, steps: steps, wrongKey: true}
			if got := v.run(t, ipv4); len(got) != 1 || !strings.HasPrefix(got[0], "remote access error") {
				t.Fatalf("Linux reports %q, want a remote access error", got)
			}
			sameBytes(t, "Weft's memory", v.region, ours)
			sameBytes(t, "Linux's memory", v.local, theirs)
		})
	}
}

// Linux must answer the probes, and they must have no other effect, whatever request came last.
func TestIdleConnectionOutlastsKeepAlive(t *testing.T) {
	const idle = 4 * time.Second // Unanswered probes end a connection within about 3 s.
	needGuest(t)
	r := dialLinux(t, ipv4, wordRegion(0))
	for word := range uint64(2) {
		before := r.PD().Device().Counters()
		select {
		case <-r.Done():
			t.Fatalf("the idle connection ended: %v", r.Err())
		case <-time.After(idle):
		}
		if after := r.PD().Device().Counters(); after.PacketsSent == before.PacketsSent || after.PacketsReceived == before.PacketsReceived {
			t.Fatalf("no probe was sent and answered: the counters went from %+v to %+v", before, after)
		}
		if old, err := r.FetchAdd(patient(t), r.remote, 1); err != nil || old != word {
			t.Fatalf("after idling, the word is %d, %v; want %d", old, err, word)
		}
	}
	sameBytes(t, "Linux's memory", r.finish(t), wordRegion(2))
}
