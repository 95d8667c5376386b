package ping

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// WithPort adds DefaultPort to a host name or an IP address, which may be in brackets. It returns
// anything else as it is, for the device to use or refuse.
func WithPort(address string) string {
	host := address
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	if _, err := netip.ParseAddr(host); err != nil && (address == "" || strings.ContainsAny(address, ":[]")) {
		return address
	}
	return net.JoinHostPort(host, strconv.Itoa(DefaultPort))
}
