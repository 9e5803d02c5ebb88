package redislimit

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/biplane/biplane/ratelimit"
)

func TestKeysAreBoundedAndDistinct(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	seen := map[string]bool{}
	for _, key := range []ratelimit.Key{
		{},
		{Plane: "a"},
		{Limiter: "a"},
		{Project: "a"},
		{Kind: "a"},
		{Actor: "a"},
		{Kind: "a", Actor: "b"},
		{Kind: "ab"},
		{Plane: "a:b", Limiter: "c"},
		{Plane: "a", Limiter: "b:c"},
		{Plane: "a_b", Limiter: "c"},
		{Plane: "{é}\r\n", Actor: "{slot}"},
		{Plane: long + "1", Limiter: long, Actor: long},
		{Plane: long + "2", Limiter: long, Actor: long},
		{Actor: "192.0.2.1"},
		{Addr: netip.MustParseAddr("192.0.2.1")},
		{Addr: netip.MustParseAddr("2001:db8::")},
	} {
		name := keyName("p:", key)
		assert.Regexp(t, `^p:\w{0,32}:\w{0,32}:[\w-]{22}$`, name)
		assert.False(t, seen[name], name)
		seen[name] = true
	}
}

// Instances of different versions share a limit only if they name it alike.
func TestKeyNamesAreStable(t *testing.T) {
	assert.Equal(t, "p:api:actor:GQJN-M0o76cVzCyXjS6L8Q", keyName("p:", user(7)))
}
