package verbs_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/weft/weft/verbs"
)

func TestRemoteForms(t *testing.T) {
	r := verbs.Remote{Addr: 0x0102030405060708, Length: 9, RKey: 0x0a0b0c0d}
	if b := r.Bytes(); !bytes.Equal(b, unhex(t, "0102030405060708 0000000000000009 0a0b0c0d")) {
		t.Errorf("the binary form is %x", b)
	}
	if text, err := json.Marshal(r); err != nil || string(text) != `{"addr":72623859790382856,"length":9,"rkey":168496141}` {
		t.Errorf("the JSON is %s: %v", text, err)
	}
}

func TestRemoteAt(t *testing.T) {
	for offset, left := range map[int]uint64{0: 10, 4: 6, 10: 0, 11: 0} {
		got := verbs.Remote{Addr: 100, Length: 10, RKey: 7}.At(offset)
		if want := (verbs.Remote{Addr: uint64(100 + offset), Length: left, RKey: 7}); got != want {
			t.Errorf("At(%d) is %+v, want %+v", offset, got, want)
		}
	}
}

func FuzzParseRemote(f *testing.F) {
	for _, n := range []int{0, verbs.RemoteSize - 1, verbs.RemoteSize, verbs.RemoteSize + 1} {
		f.Add([]byte("abcdefghijklmnopqrstuvwxyz")[:n])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		switch r, err := verbs.ParseRemote(b); {
		case len(b) < verbs.RemoteSize:
			if !errors.Is(err, verbs.ErrInvalid) {
				t.Errorf("%d bytes: %v", len(b), err)
			}
		case err != nil || !bytes.Equal(r.Bytes(), b[:verbs.RemoteSize]):
			t.Errorf("%x comes back as %x: %v", b, r.Bytes(), err)
		}
	})
}
