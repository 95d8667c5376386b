//go:build linux

package roce

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/simd"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire/ib"
	wire "github.com/weft/weft/internal/wire/roce"
)

// The most that one send with UDP_SEGMENT takes on every kernel that has it, over either IP.
const (
	maxBatchBytes   = 65400
	maxBatchPackets = 64
)

// sendWaitMillis is how long a send waits for room in its socket before the packets are dropped.
const sendWaitMillis = 2

// sender gathers packets into batches, each of which is one system call. A batch is packets of
// one size to one outlet, from any messages; a shorter packet may end it.
type sender struct {
	segmenting bool
	batch      struct {
		out         *outlet
		used, count int
		size        int  // Of each packet.
		ended       bool // By a shorter one.
		buf         [maxBatchBytes]byte
	}
}

func canSegment(fd int) bool {
	_, err := unix.GetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT)
	return err == nil
}

// reserve returns the room for a packet in the batch, and the IPv4 ID that it will have.
func (l *link) reserve(o *outlet, size int) (packet []byte, id uint16) {
	b := &l.batch
	if b.out != o || b.ended || size > b.size || b.used+size > maxBatchBytes || b.count == maxBatchPackets {
		l.Flush()
		b.out, b.size = o, size
	}
	packet, id = b.buf[b.used:b.used+size], uint16(b.count)
	b.used, b.count, b.ended = b.used+size, b.count+1, size < b.size || !l.segmenting
	return packet, id
}

func (l *link) send(o *outlet, run *transport.Run) {
	for run.Packets > 0 {
		n := run.Next()
		size := run.Header.Opcode.PacketSize(n) + wire.ICRCSize
		if l.damage != nil && l.sendDamaged(o, run, n, size) {
			continue
		}
		packet, id := l.reserve(o, size)
		encode(packet, &o.flow, id, run, n)
	}
}

// encode writes the packet that run has stepped to, computing the ICRC as it copies the payload.
func encode(packet []byte, flow *wire.Flow, id uint16, run *transport.Run, n int) {
	at := run.Header.Encode(packet, n)
	crc := flow.Begin(packet[:at], len(packet), id)
	for end := at + n; at < end; {
		piece := run.Take(end - at).Bytes
		crc = simd.CopyCRC32(crc, packet[at:], piece)
		at += len(piece)
	}
	if pad := packet[at : at+ib.Pad(n)]; len(pad) > 0 {
		clear(pad)
		crc = simd.CRC32(crc, pad)
	}
	binary.LittleEndian.PutUint32(packet[len(packet)-wire.ICRCSize:], crc)
}

func (l *link) Flush() {
	b := &l.batch
	if b.count == 0 {
		return
	}
	o, packets, size, count := b.out, b.buf[:b.used], b.size, b.count
	b.out, b.used, b.count = nil, 0, 0
	errno := l.sendBatch(o, packets, size)
	if count > 1 && (errno == unix.EIO || errno == unix.EINVAL) {
		// The interface cannot segment. Alone, each packet has ID 0.
		for id := uint16(0); len(packets) > 0; id++ {
			packet := packets[:min(size, len(packets))]
			packets = packets[len(packet):]
			reseal(&o.flow, packet, id)
			if l.sendBatch(o, packet, size) == 0 {
				l.stopSegmenting()
				count--
			}
		}
	}
	if errno != 0 {
		l.dev.Count().SendDrops += uint64(count)
	}
}

// reseal fits the ICRC of a packet that was to have the given ID to ID 0. An ICRC that was wrong
// stays wrong, or a bit flipped on purpose would be delivered as data.
func reseal(flow *wire.Flow, packet []byte, id uint16) {
	body, icrc := packet[:len(packet)-wire.ICRCSize], packet[len(packet)-wire.ICRCSize:]
	change := flow.Begin(body, len(packet), id) ^ flow.Begin(body, len(packet), 0)
	binary.LittleEndian.PutUint32(icrc, binary.LittleEndian.Uint32(icrc)^change)
}

// stopSegmenting sends packets singly from now on. Each then takes more of its receiver's buffer.
func (l *link) stopSegmenting() {
	l.segmenting = false
	for _, p := range l.paths {
		p.window.Cost = looseCost
	}
}

// sendBatch sends packets, each of size bytes but perhaps the last.
func (l *link) sendBatch(o *outlet, packets []byte, size int) unix.Errno {
	errno := o.write(packets, size)
	if errno == unix.EAGAIN {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(o.fd), Events: unix.POLLOUT}}, sendWaitMillis) // The write tells.
		errno = o.write(packets, size)
	}
	if errno == 0 && l.capture != nil {
		l.capture.batch(o.src, o.dst, packets, size)
	}
	return errno
}
