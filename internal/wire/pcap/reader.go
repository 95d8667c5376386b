package pcap

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// maxFileSize bounds the memory that Read takes.
const maxFileSize = 256 << 20

// ErrFormat is the error for a file that is not a classic capture of Ethernet frames.
var ErrFormat = errors.New("not a pcap file of Ethernet frames")

// Read returns all the frames of a capture of up to 256 MiB, in either byte order and with
// either unit of time. With an error it returns the frames before the fault. A file that is cut
// short gives [io.ErrUnexpectedEOF].
func Read(r io.Reader) ([][]byte, error) { return read(bufio.NewReader(r), maxFileSize) }

func read(r io.Reader, limit int) ([][]byte, error) {
	order, err := readFileHeader(r)
	if err != nil {
		return nil, fmt.Errorf("read capture header: %w", err)
	}
	var frames [][]byte
	for total := fileHeaderSize; ; {
		frame, err := readRecord(r, order)
		if errors.Is(err, io.EOF) {
			return frames, nil
		}
		if err != nil {
			return frames, fmt.Errorf("read capture: frame %d: %w", len(frames)+1, err)
		}
		if total += recordHeaderSize + len(frame); total > limit {
			return frames, fmt.Errorf("read capture: %w: the limit is %d bytes", ErrTooLarge, limit)
		}
		frames = append(frames, frame)
	}
}

func readFileHeader(r io.Reader) (binary.ByteOrder, error) {
	var h [fileHeaderSize]byte
	if err := fill(r, h[:]); err != nil {
		return nil, err
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if magic := order.Uint32(h[:]); magic != magicMicroseconds && magic != magicNanoseconds {
			continue
		}
		if major := order.Uint16(h[4:]); major != versionMajor {
			return nil, fmt.Errorf("%w: its version is %d", ErrFormat, major)
		}
		// The field's upper half says only whether frames end in a checksum.
		if link := uint16(order.Uint32(h[20:])); link != linkEthernet {
			return nil, fmt.Errorf("%w: its link type is %d", ErrFormat, link)
		}
		return order, nil
	}
	if string(h[:4]) == "\n\r\r\n" {
		return nil, fmt.Errorf("%w: it is pcapng; convert it with `editcap -F pcap`", ErrFormat)
	}
	return nil, fmt.Errorf("%w: it starts with %#x", ErrFormat, h[:4])
}

// readRecord returns the next frame, or io.EOF if the file ends before its record.
func readRecord(r io.Reader, order binary.ByteOrder) ([]byte, error) {
	var h [recordHeaderSize]byte
	if _, err := io.ReadFull(r, h[:]); err != nil {
		return nil, err
	}
	size := order.Uint32(h[8:])
	if size > maxFrameSize {
		return nil, frameTooLarge(uint64(size))
	}
	frame := make([]byte, size)
	return frame, fill(r, frame)
}

// fill reads all of p from a place where the file may not end.
func fill(r io.Reader, p []byte) error {
	_, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
