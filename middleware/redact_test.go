package middleware

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/biplane/biplane/internal/record"
)

func TestRedactEqualsReplacingTheLongestSecretsFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`a{0,10}[ab]{1,3}`), 1, 12).Draw(t, "words")
		secrets := slices.Clone(words[:rapid.IntRange(0, len(words)).Draw(t, "secrets")])
		text := strings.Repeat("x", rapid.SampledFrom([]int{0, maxLogged - 30}).Draw(t, "lead")) +
			strings.Join(rapid.SliceOf(rapid.SampledFrom(words)).Draw(t, "text"), "")

		var pairs []string
		for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
			if len(secret) >= record.MinSecret {
				pairs = append(pairs, secret, "[redacted]")
			}
		}
		want := strings.NewReplacer(pairs...).Replace(text)
		require.Equal(t, want[:min(len(want), maxLogged)], redact(text, secrets))
	})
}
