package auth

import "crypto/sha256"

// digest stands in for a secret, so that no cache holds one.
type digest [sha256.Size]byte

func digestOf(secret string) (d digest) {
	// Piece by piece through the stack, because []byte(secret) would allocate.
	var piece [512]byte
	h := sha256.New()
	for secret != "" {
		n := copy(piece[:], secret)
		h.Write(piece[:n])
		secret = secret[n:]
	}
	h.Sum(d[:0])
	return d
}
