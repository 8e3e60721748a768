package nilas_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

func TestRowsWrittenWithTheOldTypeAreAConflict(t *testing.T) {
	ctx := t.Context()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	stale := tableOf(ctx, cat, "item,left\nnail,40\n")
	form := arrow.NewSchema([]arrow.Field{{Name: "left", Type: arrow.PrimitiveTypes.Int64}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, form, strings.NewReader(`[{"left": 7}]`))
	require.NoError(t, err)
	rows, err := array.NewRecordReader(form, []arrow.RecordBatch{batch})
	require.NoError(t, err)

	_, err = tableOf(ctx, cat).Alter(ctx, nilas.AlterOptions{RetypeColumns: []string{"left double"}})
	require.NoError(t, err)
	_, err = stale.Append(ctx, rows, nilas.WriteOptions{})
	require.ErrorIs(t, err, nilas.ErrConflict)
	require.ErrorContains(t, err, "left was converted")
}
