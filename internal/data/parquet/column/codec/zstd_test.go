package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func hexIDs(n int) []byte { return []byte(hex.EncodeToString(noise(n)))[:n] }

// prefixed returns n bytes that end with PLAIN strings of one length.
func prefixed(n, length int) []byte {
	b := hexIDs(n)
	for i := n - length - 4; i >= 0; i -= length + 4 {
		binary.LittleEndian.PutUint32(b[i:], uint32(length))
	}
	return b
}

func TestStringsOfEveryLengthSurviveWithoutASearch(t *testing.T) {
	for length := range 300 {
		page := prefixed(5000+70*length, length)
		page[length*7] ^= 1
		requireReadBothWays(t, page)
	}
}

// requireReadBothWays checks that the library and our own reader both get a page back from our frame.
func requireReadBothWays(t *testing.T, page []byte) {
	stored, got := unsearched(nil, page), make([]byte, len(page))
	require.True(t, readUnsearched(got, stored))
	require.True(t, bytes.Equal(page, got))
	requireTheLibraryReads(t, page, stored)
}

func requireTheLibraryReads(t *testing.T, page, stored []byte) {
	d, err := zstdDecoder()
	require.NoError(t, err)
	got, err := d.DecodeAll(stored, make([]byte, 0, len(page)))
	require.NoError(t, err)
	require.True(t, bytes.Equal(page, got))
}

func TestOurReaderTakesADamagedFrameOnlyAsTheLibraryDoes(t *testing.T) {
	for _, page := range [][]byte{numbers(1203, 7<<40, 17), numbers(200, 0, 8), prefixed(900, 17), hexIDs(400)} {
		stored := unsearched(nil, page)
		for bit := range 8 * len(stored) {
			stored[bit/8] ^= 1 << (bit % 8)
			if got := make([]byte, len(page)); readUnsearched(got, stored) {
				requireTheLibraryReads(t, got, stored)
			}
			stored[bit/8] ^= 1 << (bit % 8)
			require.False(t, readUnsearched(make([]byte, len(page)), stored[:bit/8]))
		}
	}
}

func FuzzReadUnsearched(f *testing.F) {
	for _, page := range [][]byte{numbers(1203, 7<<40, 17), prefixed(900, 17), hexIDs(400)} {
		f.Add(unsearched(nil, page), uint16(len(page)))
	}
	f.Fuzz(func(t *testing.T, stored []byte, size uint16) {
		if got := make([]byte, size); readUnsearched(got, stored) {
			requireTheLibraryReads(t, got, stored)
		}
		requireReadBothWays(t, stored)
	})
}

func TestALargeFrameAsksForNoMoreThanTheUsualWindow(t *testing.T) {
	for _, size := range []int{usualWindow, usualWindow + 1} {
		page := numbers(size, 0, 18)
		requireReadBothWays(t, page)
		require.EqualValues(t, usualWindow, windowOf(unsearched(nil, page)))

		joined, ok := Prepend(format.Zstd, nil, page[:9], unsearched(nil, page[9:]), size)
		require.True(t, ok)
		require.EqualValues(t, usualWindow, windowOf(joined))
		requireTheLibraryReads(t, page, joined)
	}
	// The matches of another writer's frame may reach further back.
	wide, err := zstd.NewWriter(nil, zstd.WithSingleSegment(true), zstd.WithEncoderLevel(zstd.SpeedFastest))
	require.NoError(t, err)
	_, ok := Prepend(format.Zstd, nil, []byte{1}, wide.EncodeAll(make([]byte, usualWindow+1), nil), usualWindow+2)
	require.False(t, ok)
}

func unsearched(dst, page []byte) []byte { return appendUnsearched(dst, page, findRecords(page)) }

// numbers returns n bytes that end with PLAIN longs, which differ from base in so many of their lowest bits.
func numbers(n int, base uint64, varying int) []byte {
	b := noise(n)
	for i := n - 8; i >= 0; i -= 8 {
		binary.LittleEndian.PutUint64(b[i:], base^binary.LittleEndian.Uint64(b[i:])&(1<<varying-1))
	}
	return b
}

func TestNumbersOfEveryWidthSurviveWithoutASearch(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for varying := range 65 {
		for _, size := range []int{r.IntN(300), r.IntN(5000), r.IntN(300_000)} {
			page := numbers(size, r.Uint64(), varying)
			// Levels come first, and one number may be unlike the others.
			copy(page, noise(r.IntN(size/10+1)))
			if size > 0 && r.IntN(3) == 0 {
				page[r.IntN(size)] ^= 1
			}
			requireReadBothWays(t, page)
		}
	}
}

func TestAPageWithoutTheRecordsOfTheFirstIsSearched(t *testing.T) {
	var effort Effort
	effort.compress(nil, numbers(200_000, 0, 18))
	require.Less(t, len(effort.compress(nil, sentences(200_000))), 20_000)
}

func sentences(n int) (b []byte) {
	for i := 0; len(b) < n; i++ {
		b = fmt.Appendf(b, "request %d was served from the cache\n", i*i%977)
	}
	return b[:n]
}

func TestEveryCodecGivesThePageBack(t *testing.T) {
	for _, size := range []int{0, 1, 255, 256, 1023, 1024, 128<<10 - 1, 128 << 10, 128<<10 + 1, 256<<10 + 300} {
		for _, page := range [][]byte{noise(size), hexIDs(size), prefixed(size, 32), prefixed(size, 9), prefixed(size, 100), sentences(size), make([]byte, size)} {
			requireSame := func(id format.Codec, compressed []byte) {
				got := make([]byte, size)
				require.NoError(t, Decompress(id, got, compressed), "codec %d, %d bytes", id, size)
				require.True(t, bytes.Equal(page, got))
				require.Error(t, Decompress(id, make([]byte, size+1), compressed))
			}
			requireSame(format.Zstd, unsearched(nil, page))
			for _, id := range byName {
				compressed, err := Codec{ID: id}.Compress(nil, page, new(Effort))
				require.NoError(t, err)
				requireSame(id, compressed)
			}
		}
	}
}

func TestMatchesAreSearchedForOnlyWhereThereAreSome(t *testing.T) {
	for name, c := range map[string]struct {
		page   []byte
		search bool
		share  float64
	}{
		"noise":          {noise(200_000), false, 1.001},
		"hex ids":        {hexIDs(200_000), false, 0.51},
		"PLAIN ids":      {prefixed(200_000, 32), false, 0.46},
		"small longs":    {numbers(200_003, 0, 18), false, 0.35},
		"times of a day": {numbers(200_008, 1<<50, 36), false, 0.62},
		"text":           {sentences(200_000), true, 0.1},
		"repeated noise": {bytes.Repeat(noise(100_000), 3), true, 0.4},
	} {
		var effort Effort
		for range 2 {
			require.Less(t, float64(len(effort.compress(nil, c.page))), c.share*float64(len(c.page)), name)
		}
		require.Equal(t, c.search, effort.level != 0, name)
	}
}

// BenchmarkWithoutASearch compares our frames with the least that the library can be asked to do: it has no mode that
// leaves out the search for matches.
func BenchmarkWithoutASearch(b *testing.B) {
	const size = 512 << 10
	var floats []byte
	for r := rand.New(rand.NewPCG(1, 2)); len(floats) < size; {
		floats = binary.LittleEndian.AppendUint64(floats, math.Float64bits(r.ExpFloat64()))
	}
	for name, page := range map[string][]byte{"ids": prefixed(size, 32), "longs": numbers(size, 0, 18), "floats": floats, "noise": noise(size)} {
		for way, compress := range map[string]func(dst, src []byte) []byte{
			"ours":    unsearched,
			"library": func(dst, src []byte) []byte { return compressZstd(dst, src, zstd.SpeedFastest) },
		} {
			b.Run(name+"/"+way, func(b *testing.B) {
				b.SetBytes(size)
				var out []byte
				for b.Loop() {
					out = compress(out[:0], page)
				}
				b.ReportMetric(float64(len(out))/size, "of-size")
			})
			b.Run(name+"/"+way+"/decompress", func(b *testing.B) {
				b.SetBytes(size)
				stored, out := compress(nil, page), make([]byte, size, size+Slack)
				for b.Loop() {
					require.NoError(b, Decompress(format.Zstd, out, stored))
				}
			})
		}
	}
}
