package sortkey_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/sortkey"
)

func byWords(k sortkey.Key, a, b []byte) int {
	for depth := 0; ; depth++ {
		x, more := k.Word(a, depth)
		if y, _ := k.Word(b, depth); x != y || !more {
			return cmp.Compare(x, y)
		}
	}
}

func TestKeysSortAsBoundsDo(t *testing.T) {
	sc, err := schema.ParseSchema(rowtest.Primitives)
	require.NoError(t, err)
	rows := rowtest.Random(rand.New(rand.NewPCG(1, 1)), sc, 150, 40)
	for i, f := range sc.Fields() {
		up, down := sortkey.Key{Kind: sortkey.KindOf(f.Type)}, sortkey.Key{Kind: sortkey.KindOf(f.Type), Descending: true}
		for _, x := range rows {
			for _, y := range rows {
				a, _ := x[i].(schema.Value)
				b, _ := y[i].(schema.Value)
				if a == nil || b == nil {
					continue
				}
				want := cmp.Compare(schema.Compare(f.Type)(a, b), 0)
				if got := [4]int{up.Compare(a, b), byWords(up, a, b), -down.Compare(a, b), -byWords(down, a, b)}; got != [4]int{want, want, want, want} {
					t.Fatalf("%s: %x against %x is %d, got %v", f.Type, a, b, want, got)
				}
			}
		}
	}
}

func TestFloatsHaveOneTotalOrder(t *testing.T) {
	k := sortkey.Key{Kind: sortkey.KindOf(iceberg.PrimitiveTypes.Float64)}
	negativeNaN := math.Float64frombits(0xfff8000000000001)
	ascending := []float64{math.Inf(-1), -1, math.Copysign(0, -1), 0, math.SmallestNonzeroFloat64, math.Inf(1), negativeNaN}
	for i := 1; i < len(ascending); i++ {
		require.Equal(t, -1, k.Compare(schema.DoubleValue(nil, ascending[i-1]), schema.DoubleValue(nil, ascending[i])), ascending[i])
	}
	require.Zero(t, k.Compare(schema.DoubleValue(nil, negativeNaN), schema.DoubleValue(nil, math.NaN())))
}
