package literal

import (
	"flag"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests. -rapid.seed=0 draws a new one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestNumbersAgreeWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?[0-9]{1,20}(\.[0-9]{1,20})?(e-?[0-9]{1,2})?`).Draw(t, "text")
		want, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		if got, ok := Float([]byte(text), '.'); ok {
			require.Equal(t, math.Float64bits(want), math.Float64bits(got))
			require.Zero(t, ClassifyBare([]byte(text))&(Text|Wide), "the fast path took what inference would not")
		}
		var n Number
		require.NoError(t, n.Read([]byte(text), &Plain))
		got, err := n.Float(64)
		require.NoError(t, err)
		require.Equal(t, math.Float64bits(want), math.Float64bits(got))

		exact, _ := new(big.Rat).SetString(text)
		whole, err := n.Int()
		require.Equal(t, exact.IsInt() && exact.Num().IsInt64(), err == nil)
		if fast, ok := Int([]byte(text)); err == nil {
			require.Equal(t, exact.Num().Int64(), whole)
			require.True(t, !ok || fast == whole)
		}
		exact.Mul(exact, big.NewRat(1e9, 1))
		unscaled, err := n.Decimal(38, 9)
		require.Equal(t, exact.IsInt() && len(new(big.Int).Abs(exact.Num()).String()) <= 38, err == nil)
		require.True(t, err != nil || unscaled.BigInt().Cmp(exact.Num()) == 0)
	})
}

func TestANumberReadAsOneWordIsTheSameAsByItsDigits(t *testing.T) {
	const characters = "0019.,-/:e\xb0"
	r := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		var room [16]byte
		for i := range room {
			if room[i] = byte('0' + r.IntN(10)); r.IntN(4) == 0 {
				room[i] = characters[r.IntN(len(characters))]
			}
		}
		// Without spare capacity a short text is read digit by digit.
		word, mark := room[:r.IntN(8)], ".,0"[r.IntN(3)]
		digits := slices.Clip(word)
		a, okA := Int(word)
		b, okB := Int(digits)
		x, okX := Float(word, mark)
		y, okY := Float(digits, mark)
		if okA != okB || okA && a != b || okX != okY || okX && math.Float64bits(x) != math.Float64bits(y) {
			t.Fatalf("%q with the mark %c is read in two ways", word, mark)
		}
	}
}

func TestEveryDoubleAsPrintedStaysADouble(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Float64().Draw(t, "v")
		for _, digits := range []int{-1, 16} {
			require.Equal(t, Fraction, ClassifyBare([]byte(strconv.FormatFloat(v, 'e', digits, 64))))
		}
	})
}

func TestMomentsAgreeWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		micros := rapid.Int64Range(math.MinInt64+1e11, math.MaxInt64-1e11).Draw(t, "micros") >> rapid.IntRange(0, 12).Draw(t, "shift")
		at := time.UnixMicro(micros).In(time.FixedZone("", 60*rapid.IntRange(-1080, 1080).Draw(t, "offset")))
		var m Moment
		require.NoError(t, m.Read([]byte(at.Format(time.RFC3339Nano)), &Style{}))
		got, err := m.Instant(1e6, nil)
		require.NoError(t, err)
		require.Equal(t, micros, got)
	})
}

func TestWhatIsNoMoment(t *testing.T) {
	for _, text := range []string{
		"2023-02-29", "1900-02-29", "2024-04-31", "2024-13-01", "2024-00-01", "2024-01-01T24:00", "2024-01-01T10:60", "2024-01-01T10:00:60",
		"2024-01-01T", "2024-01-011", "2024-01-01 10:00 CET", "2024-01-01 13:00 PM", "2024-01-01T10:00:00.1234567891", "13/13/2024", "01/02/24", "x024-01-01",
	} {
		assert.ErrorIs(t, new(Moment).Read([]byte(text), &Style{}), ErrSyntax, text)
	}
}

func TestTimesAroundAChangeOfClocks(t *testing.T) {
	style, err := NewStyle("", "", "Europe/Oslo")
	require.NoError(t, err)
	for text, want := range map[string]string{
		"2024-03-31 01:59": "2024-03-31T00:59:00Z", "2024-03-31 02:30": "", "2024-03-31 03:00": "2024-03-31T01:00:00Z",
		"2024-10-27 02:30": "2024-10-27T00:30:00Z", "2024-10-27 03:00": "2024-10-27T02:00:00Z",
	} {
		var m Moment
		require.NoError(t, m.Read([]byte(text), &style))
		micros, err := m.Instant(1e6, style.Zone)
		if want == "" {
			require.ErrorContains(t, err, "skip that time")
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, want, time.UnixMicro(micros).UTC().Format(time.RFC3339))
	}
}

func TestAPatternAlsoSettlesTheOrderOfOtherSpellings(t *testing.T) {
	for format, want := range map[string]int32{"%d/%m/%Y": 31, "dmy": 31, "%m/%d/%Y %H:%M": 1, "MDY": 1} {
		style, err := NewStyle("", format, "")
		require.NoError(t, err)
		var m Moment
		require.NoError(t, m.Read([]byte("1.2.1970"), &style), format)
		days, err := m.Date()
		require.NoError(t, err)
		assert.Equal(t, want, days, format)
	}
}

func TestAnHourOfTwelveWithoutMinutesIsATime(t *testing.T) {
	style, err := NewStyle("", "%Y-%m-%d %I %p", "")
	require.NoError(t, err)
	var m Moment
	require.NoError(t, m.Read([]byte("1970-01-01 03 PM"), &style))
	assert.True(t, m.timed)
	seconds, err := m.Local(1)
	require.NoError(t, err)
	assert.EqualValues(t, 15*3600, seconds)
}
