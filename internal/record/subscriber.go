package record

import "net/netip"

// Subscriber returns what the client controls: an IPv4 address, or an IPv6 /64.
func (rec *Record) Subscriber() netip.Addr {
	addr := rec.ClientIP.Unmap()
	if !addr.Is6() {
		return addr
	}
	// Behind a translator (RFC 6052) every IPv4 client is in the one network 64:ff9b::/96.
	if bytes := addr.As16(); [12]byte(bytes[:12]) == [12]byte{0x00, 0x64, 0xff, 0x9b} {
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return netip.PrefixFrom(addr, 64).Masked().Addr()
}
