// Package derive makes the keys of a ledger's entries. They are stored, and sent to
// providers, so the derivation is frozen.
package derive

import (
	"crypto/sha256"
	"encoding/binary"
)

// Key hashes a kind of entry and its fields. Each is length-prefixed, so that
// fields never run together.
func Key(kind string, fields ...string) [14]byte {
	input := appendField(make([]byte, 0, 256), kind)
	for _, field := range fields {
		input = appendField(input, field)
	}
	sum := sha256.Sum256(input)
	return [14]byte(sum[:])
}

func appendField(b []byte, field string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}
