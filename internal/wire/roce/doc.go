// Package roce frames InfiniBand transport packets as RoCEv2 (IBA volume 1, annex A17), and
// computes their invariant CRC. Here a packet is a whole UDP payload: the BTH, any extension
// headers, the payload, its padding and the ICRC.
//
// # The ICRC
//
// The ICRC is the IEEE CRC-32, stored little-endian, of eight 0xff bytes, the IP header, the UDP
// header and the packet up to the ICRC. Fields that the network may change count as all ones:
//
//   - in IPv4, the type of service, the time to live and the header checksum;
//   - in IPv6, the traffic class, the flow label and the hop limit;
//   - the UDP checksum;
//   - byte 4 of the BTH, which holds FECN and BECN.
//
// # The IPv4 ID
//
// The ICRC covers the IPv4 ID and flags, which a UDP socket does not show. This package takes
// the flags to be Don't Fragment alone, and the header to have no options. A sender must know the
// ID that the kernel will use. A receiver guesses it, and solves for it if the guess is wrong: the
// difference between the two ICRCs, run backwards through the CRC register to the ID field, is
// the difference between the two IDs followed by two zero bytes. Anything else is corruption.
//
// That leaves 16 bits of checking on IPv4, which catch every single-bit error up to an MTU of
// 4096. IPv6 has no ID, and keeps all 32.
package roce

const (
	// Port is the UDP port to which every RoCEv2 packet goes.
	Port = 4791

	// ICRCSize is the length of the checksum that ends a packet.
	ICRCSize = 4
)
