//go:build linux

package roce

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/provider/local"
	wire "github.com/weft/weft/internal/wire/roce"
)

// outlet is a socket that sends to one address.
//
// The ICRC covers the IPv4 ID, which the kernel chooses. From a socket that is not connected and
// sets Don't Fragment, the ID is 0, and the segments of a batch count up from there.
type outlet struct {
	fd       int
	users    int
	watched  bool
	src, dst netip.AddrPort
	flow     wire.Flow
	name     unix.RawSockaddrInet6 // The destination. For IPv4, the start of it is a RawSockaddrInet4.
}

// openOutlet sends from the given port if that is free, and otherwise from any.
func (l *link) openOutlet(to netip.Addr, port uint16) (*outlet, error) {
	fd, err := l.host.bind(port)
	if errors.Is(err, unix.EADDRINUSE) {
		fd, err = l.host.bind(0)
	}
	if err != nil {
		return nil, err
	}
	name, err := unix.Getsockname(fd)
	if err = errors.Join(os.NewSyscallError("getsockname", err),
		l.host.setOption(fd, optMTUDiscover, unix.IP_PMTUDISC_DO), // IPv6's value is the same.
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, max(l.socketBuffer, wantedSocketBuffer)),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 1<<12), // Only errors come back to it.
	); err != nil {
		local.Close(fd)
		return nil, err
	}
	o := &outlet{fd: fd, users: 1, dst: netip.AddrPortFrom(to, wire.Port)}
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		o.src = netip.AddrPortFrom(l.host.addr, uint16(name.Port))
		*(*unix.RawSockaddrInet4)(unsafe.Pointer(&o.name)) = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.As4()}
	case *unix.SockaddrInet6:
		o.src = netip.AddrPortFrom(l.host.addr, uint16(name.Port))
		o.name = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: to.As16(), Scope_id: l.host.scope}
	}
	binary.BigEndian.PutUint16(portBytes(&o.name), wire.Port)
	o.flow = wire.NewFlow(o.src, o.dst)
	return o, nil
}

// write makes the system call for a batch. A lone packet takes the cheaper one.
func (o *outlet) write(packets []byte, size int) unix.Errno {
	if len(packets) <= size {
		_, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(o.fd), uintptr(unsafe.Pointer(&packets[0])), uintptr(len(packets)),
			0, uintptr(unsafe.Pointer(&o.name)), unix.SizeofSockaddrInet6)
		return errno
	}
	var segment struct {
		unix.Cmsghdr
		size uint16
	}
	segment.Level, segment.Type, segment.size = unix.IPPROTO_UDP, unix.UDP_SEGMENT, uint16(size)
	segment.SetLen(unix.CmsgLen(2))
	iov := unix.Iovec{Base: &packets[0]}
	iov.SetLen(len(packets))
	msg := unix.Msghdr{
		Name: (*byte)(unsafe.Pointer(&o.name)), Namelen: unix.SizeofSockaddrInet6,
		Iov: &iov, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&segment)),
	}
	msg.SetControllen(unix.CmsgLen(2))
	_, _, errno := syscall.RawSyscall6(unix.SYS_SENDMSG, uintptr(o.fd), uintptr(unsafe.Pointer(&msg)), 0, 0, 0, 0)
	return errno
}

func portBytes(name *unix.RawSockaddrInet6) []byte { return (*[2]byte)(unsafe.Pointer(&name.Port))[:] }

// addrPort reads a socket address of either family.
func addrPort(name *unix.RawSockaddrInet6) netip.AddrPort {
	addr := netip.AddrFrom16(name.Addr)
	if name.Family == unix.AF_INET {
		addr = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(name)).Addr)
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(portBytes(name)))
}

func (l *link) releaseOutlet(o *outlet) {
	if o.users--; o.users > 0 {
		return
	}
	if l.Flush(); o.watched {
		l.dev.CloseFD(o.fd)
	} else {
		local.Close(o.fd)
	}
}
