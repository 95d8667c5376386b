package pcap

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

var sampleFrames = [][]byte{[]byte("first"), {}, bytes.Repeat([]byte{7}, 5000)}

func equalFrames(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }

// file builds a capture without the help of Writer.
func file(order binary.AppendByteOrder, magic uint32, frames ...[]byte) []byte {
	b := order.AppendUint16(order.AppendUint16(order.AppendUint32(nil, magic), 2), 4)
	for _, v := range []uint32{0, 0, 65535, 1} {
		b = order.AppendUint32(b, v)
	}
	for _, f := range frames {
		for _, v := range []int{1, 2, len(f), len(f) + 100} {
			b = order.AppendUint32(b, uint32(v))
		}
		b = append(b, f...)
	}
	return b
}

// recorder keeps each call to Write apart, or fails with err.
type recorder struct {
	calls []string
	err   error
}

func (r *recorder) Write(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	r.calls = append(r.calls, hex.EncodeToString(p))
	return len(p), nil
}

func TestWriterMakesOneCallForEachFrame(t *testing.T) {
	var out recorder
	w, err := NewWriter(&out)
	if err != nil {
		t.Fatal(err)
	}
	for _, frame := range []string{"abc", "d"} {
		if err := w.Write(time.Unix(0x01020304, 0x05060708), []byte(frame)); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{
		"4d3cb2a1" + "02000400" + "0000000000000000" + "00000400" + "01000000",
		"04030201" + "08070605" + "03000000" + "03000000" + "616263",
		"04030201" + "08070605" + "01000000" + "01000000" + "64",
	}
	if !slices.Equal(out.calls, want) {
		t.Errorf("writes = %q, want %q", out.calls, want)
	}
}

func TestWriterReportsFailures(t *testing.T) {
	var out recorder
	w, err := NewWriter(&out)
	if err != nil {
		t.Fatal(err)
	}
	if err := w.Write(time.Time{}, make([]byte, maxFrameSize+1)); !errors.Is(err, ErrTooLarge) || len(out.calls) != 1 {
		t.Errorf("huge frame: error %v after %d writes, want ErrTooLarge after the header alone", err, len(out.calls))
	}
	out.err = io.ErrClosedPipe
	if err := w.Write(time.Time{}, nil); !errors.Is(err, out.err) {
		t.Errorf("Write = %v, want %v", err, out.err)
	}
	if _, err := NewWriter(&out); !errors.Is(err, out.err) {
		t.Errorf("NewWriter = %v, want %v", err, out.err)
	}
}

func TestReadTakesBothByteOrdersAndTimeUnits(t *testing.T) {
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		for _, magic := range []uint32{0xa1b2c3d4, 0xa1b23c4d} {
			got, err := Read(iotest.OneByteReader(bytes.NewReader(file(order, magic, sampleFrames...))))
			if err != nil || !equalFrames(got, sampleFrames) {
				t.Errorf("%v, magic %#x: %d frames, error %v", order, magic, len(got), err)
			}
		}
	}
}

func TestReadNamesTheFault(t *testing.T) {
	good := file(binary.LittleEndian, magicMicroseconds, []byte("one"), []byte("two"))
	const second = fileHeaderSize + recordHeaderSize + 3
	patch := func(at int, s string) []byte { return slices.Concat(good[:at], []byte(s), good[at+len(s):]) }
	for _, c := range []struct {
		name   string
		file   []byte
		want   error
		says   string
		frames int
	}{
		{"empty", nil, io.ErrUnexpectedEOF, "header", 0},
		{"cut in the header", good[:10], io.ErrUnexpectedEOF, "header", 0},
		{"cut in a record header", good[:second+5], io.ErrUnexpectedEOF, "frame 2", 1},
		{"cut before a frame", good[:second+recordHeaderSize], io.ErrUnexpectedEOF, "frame 2", 1},
		{"cut in a frame", good[:len(good)-1], io.ErrUnexpectedEOF, "frame 2", 1},
		{"text", patch(0, "text"), ErrFormat, "0x74657874", 0},
		{"pcapng", patch(0, "\n\r\r\n"), ErrFormat, "pcapng", 0},
		{"version", patch(4, "\x03"), ErrFormat, "version is 3", 0},
		{"link type", patch(20, "\x71"), ErrFormat, "link type is 113", 0},
		{"huge frame", patch(second+8, "\xff\xff\xff\xff"), ErrTooLarge, "4294967295", 1},
	} {
		frames, err := Read(bytes.NewReader(c.file))
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) || len(frames) != c.frames {
			t.Errorf("%s: %d frames and %v, want %d and %q with %q", c.name, len(frames), err, c.frames, c.want, c.says)
		}
	}
}

func TestReadStopsAtItsLimit(t *testing.T) {
	b := file(binary.LittleEndian, magicMicroseconds, nil, nil, nil)
	if frames, err := read(bytes.NewReader(b), len(b)); err != nil || len(frames) != 3 {
		t.Errorf("at the limit: %d frames and %v, want 3 and no error", len(frames), err)
	}
	if frames, err := read(bytes.NewReader(b), len(b)-1); !errors.Is(err, ErrTooLarge) || len(frames) != 2 {
		t.Errorf("over the limit: %d frames and %v, want 2 and ErrTooLarge", len(frames), err)
	}
}

// FuzzRead checks that whatever frames Read returns survive being written and read again.
func FuzzRead(f *testing.F) {
	f.Add(file(binary.LittleEndian, magicMicroseconds, sampleFrames[:2]...))
	f.Add(file(binary.BigEndian, magicNanoseconds, sampleFrames[:2]...))
	f.Fuzz(func(t *testing.T, b []byte) {
		frames, readErr := Read(bytes.NewReader(b))
		var out bytes.Buffer
		w, err := NewWriter(&out)
		if err != nil {
			t.Fatal(err)
		}
		for _, frame := range frames {
			if err := w.Write(time.Unix(1, 0), frame); err != nil {
				t.Fatal(err)
			}
		}
		if readErr == nil && out.Len() != len(b) {
			t.Errorf("the frames account for %d of %d bytes", out.Len(), len(b))
		}
		if again, err := Read(&out); err != nil || !equalFrames(again, frames) {
			t.Errorf("read back %d of %d frames, error %v", len(again), len(frames), err)
		}
	})
}
