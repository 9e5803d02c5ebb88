package redislimit

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"

	"github.com/biplane/biplane/ratelimit"
)

const (
	maxPrefix = 64
	maxLabel  = 32
)

// keyName returns prefix, plane, limiter and 128 bits of a hash of the whole key.
// The hash alone tells keys apart, and keeps users' text out of Redis, where braces
// would choose a cluster's slot.
func keyName(prefix string, key ratelimit.Key) string {
	b := make([]byte, 0, 256)
	for _, field := range [...]string{key.Plane, key.Limiter, key.Project, string(key.Kind), key.Actor} {
		b = append(binary.AppendUvarint(b, uint64(len(field))), field...)
	}
	sum := sha256.Sum256(key.Addr.AppendTo(b))

	b = append(b[:0], prefix...)
	b = appendLabel(appendLabel(b, key.Plane), key.Limiter)
	return string(base64.RawURLEncoding.AppendEncode(b, sum[:16]))
}

func appendLabel(b []byte, label string) []byte {
	for i := range min(len(label), maxLabel) {
		c := label[i]
		if c <= ' ' || c > '~' || c == ':' || c == '{' || c == '}' {
			c = '_'
		}
		b = append(b, c)
	}
	return append(b, ':')
}

// probeName returns a key that no limiter uses, in the same cluster slot as name.
func probeName(prefix, name string) string { return prefix + "probe{" + name + "}" }
