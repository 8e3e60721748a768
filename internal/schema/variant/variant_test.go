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

// seeds returns sound variants: each primitive type, and objects and arrays within each other.
func seeds(t testing.TB) (all [][2][]byte) {
	for kind, p := range primitives {
		all = append(all, [2][]byte{{version, 0, 0}, append([]byte{byte(kind) << 2}, make([]byte, p.size)...)})
	}
	for _, text := range []string{`{"b":[1,{"a":null,"é":[]}],"a":{},"":"x"}`, `[[1.5,300],"` + strings.Repeat("y", 70) + `",{"k":{"k":true}}]`} {
		v, err := peer.ParseJSON(text, false)
		require.NoError(t, err)
		all = append(all, [2][]byte{v.Metadata().Bytes(), v.Bytes()})
	}
	return all
}

// checkAnyBytes reports whether a variant has a normal form. If so, that is its own normal form, arrow-go reads it, and
// arrow-go finds in it what it finds in the original.
func checkAnyBytes(t *testing.T, metadata, value []byte) bool {
	normalMetadata, normal, err := new(Normalizer).Normal(metadata, value)
	if err != nil {
		return false
	}
	againMetadata, again, err := new(Normalizer).Normal(normalMetadata, normal)
	require.NoError(t, err)
	require.Equal(t, [][]byte{normalMetadata, normal}, [][]byte{againMetadata, again})
	const peerDepth = 1024
	if len(normal) < peerDepth {
		got, err := peer.New(normalMetadata, normal)
		require.NoError(t, err)
		if want, err := peer.New(metadata, value); err == nil {
			require.Equal(t, want.String(), got.String())
		}
	}
	return true
}

func TestADamagedVariantIsRefusedOrReadAsArrowGoReadsIt(t *testing.T) {
	for _, seed := range seeds(t) {
		require.True(t, checkAnyBytes(t, seed[0], seed[1]), "%x", seed[1])
		for _, part := range seed {
			for bit := range 8 * len(part) {
				part[bit/8] ^= 1 << (bit % 8)
				checkAnyBytes(t, seed[0], seed[1])
				part[bit/8] ^= 1 << (bit % 8)
			}
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, metadata, value []byte) { checkAnyBytes(t, metadata, value) })
}
