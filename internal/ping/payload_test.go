package ping

import (
	"bytes"
	"testing"
)

func TestDataIsOneCString(t *testing.T) {
	for _, size := range []int{1, 2, 7, 8, DefaultSize, 65535} {
		data := make([]byte, size)
		fill(data, 1)
		if end := bytes.IndexFunc(data, func(r rune) bool { return r < ' ' || r > '~' }); end != size-1 || data[end] != 0 {
			t.Errorf("of %d bytes, the first that is not text is at %d; want a zero at the end", size, end)
		}
	}
}

func TestNoTwoPacketsAreAlike(t *testing.T) {
	const mtu = 256
	seen := map[string]bool{}
	for seq := range 3 {
		data := make([]byte, 64*mtu)
		fill(data, seq)
		for at := 0; at < len(data); at += mtu {
			packet := string(data[at : at+mtu])
			if seen[packet] {
				t.Fatalf("ping %d repeats an earlier packet at byte %d", seq, at)
			}
			seen[packet] = true
		}
	}
}
