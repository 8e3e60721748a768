package variant

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	peer "github.com/apache/arrow-go/v18/parquet/variant"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// object returns a variant of so many keys, each with a text of a length, and the same as a map.
func object(t testing.TB, keys, length int) (metadata, value []byte, want map[string]string) {
	var b Builder
	var k Keys
	k.Reset()
	want = map[string]string{}
	all := b.Begin()
	for n := range keys {
		key, id := k.Add(fmt.Append(nil, "key", keys-n))
		start := len(b.Bytes)
		want[string(key)] = strings.Repeat("x", length)
		b.Primitive(String, []byte(want[string(key)]))
		b.Member(start, key, id)
	}
	require.NoError(t, b.EndObject(all))
	return k.AppendMetadata(nil), b.Bytes, want
}

func TestArrowGoReadsObjectsOfEveryWidth(t *testing.T) {
	for _, size := range [][2]int{{0, 0}, {1, 63}, {1, 64}, {255, 0}, {256, 0}, {257, 1}, {300, 300}} {
		metadata, value, want := object(t, size[0], size[1])
		_, cut, err := Check(metadata, append(value, 0))
		require.NoError(t, err)
		assert.Equal(t, value, cut)

		v, err := peer.New(metadata, value)
		require.NoError(t, err)
		text, err := json.Marshal(v)
		require.NoError(t, err)
		var got map[string]string
		require.NoError(t, json.Unmarshal(text, &got))
		assert.Equal(t, want, got)
	}
}

func TestAVariantThatIsCutShortOrOverlapsIsMalformed(t *testing.T) {
	metadata, value, _ := object(t, 3, 70)
	for n := range len(value) {
		_, _, err := Check(metadata, value[:n])
		require.ErrorIs(t, err, errValue)
	}
	for n := range len(metadata) {
		_, _, err := Check(metadata[:n], value)
		require.ErrorIs(t, err, errMetadata)
	}
	_, _, err := Check(metadata, []byte{basicArray, 2, 0, 0, 2, byte(Int8) << 2, 7})
	require.ErrorIs(t, err, errValue)
}

func FuzzCheck(f *testing.F) {
	metadata, value, _ := object(f, 3, 2)
	f.Add(metadata, value)
	f.Add(metadata, []byte{basicArray, 1, 0, 6, byte(Decimal4) << 2, 2, 1, 0, 0, 0})
	f.Fuzz(func(t *testing.T, metadata, value []byte) {
		m, value, err := Check(metadata, value)
		for pending := [][]byte{value}; err == nil && len(pending) > 0; pending = pending[1:] {
			c, ok := Open(pending[0])
			if !ok {
				Primitive(new([16]byte), pending[0])
			}
			for i := range c.Len {
				_, member, err := c.At(&m, i)
				require.NoError(t, err)
				pending = append(pending, member)
			}
		}
	})
}
