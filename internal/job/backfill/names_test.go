package backfill_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

func TestRowLineageIsNotStoredUnderTheNameOfAColumn(t *testing.T) {
	l := newLake(t, nilas.Options{}, nilas.Definition{Schema: "id long, _row_id long", FormatVersion: 3})
	l.write(false, "id,_row_id\n1,71\n")
	stored := func() (names []string) {
		r, err := file.OpenParquetFile(strings.TrimPrefix(l.tasks()[0].File.Path, "file://"), false)
		require.NoError(t, err)
		defer r.Close()
		for _, column := range r.MetaData().Schema.Columns() {
			names = append(names, column.Name())
		}
		return names
	}
	want := []string{"id", "_row_id", "n", "_row_id_", "_last_updated_sequence_number"}
	l.backfill(from("id,n\n1,5\n", "id"))
	assert.ElementsMatch(t, want, stored())
	_, err := l.compact("")
	require.NoError(t, err)
	assert.ElementsMatch(t, want, stored())
	l.holds([]string{"1,71,5"}, "id", "_row_id", "n")
}
