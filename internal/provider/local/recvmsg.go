//go:build linux

package local

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// recvmsg is unix.Recvmsg without its allocations, since doorbells come this way.
func recvmsg(fd int, buf []byte) (n, passed int, err error) {
	var (
		header unix.Msghdr
		iov    unix.Iovec
		rights struct {
			unix.Cmsghdr
			fd int32
		}
	)
	iov.Base = &buf[0]
	iov.SetLen(len(buf))
	header.Iov, header.Iovlen, header.Control = &iov, 1, (*byte)(unsafe.Pointer(&rights))
	header.SetControllen(unix.CmsgLen(4)) // Room for one descriptor: the kernel closes any more.
	r, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), unix.MSG_CMSG_CLOEXEC)
	if errno != 0 {
		return 0, NoFD, errno
	}
	if header.Controllen > 0 && rights.Type == unix.SCM_RIGHTS {
		return int(r), int(rights.fd), nil
	}
	return int(r), NoFD, nil
}
