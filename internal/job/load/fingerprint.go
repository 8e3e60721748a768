package load

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// fingerprinter takes the fingerprints of rows that start with a table's columns. A fingerprint is stored, and reads
// "HIGHEST-SHAPE-VALUES": the highest id of the columns that it covers, a hash of their ids and types, and a hash of
// their values. So it outlasts new and renamed columns, and shows when a dropped or widened one has made it useless.
type fingerprinter struct {
	// columns are in the order of their ids.
	columns []coveredColumn
	cells   rowcodec.Writer
}

type coveredColumn struct {
	id, place int
	shape     string
}

// newFingerprinter leaves out the columns that are filled from a change event and not from its row. A connector that sends
// an event again gives it another time. It leaves out the rest column too, whose value depends on the other columns.
func newFingerprinter(sc *iceberg.Schema, events bool, rest string) *fingerprinter {
	// Producers write the keys of a JSON object in any order.
	p := &fingerprinter{cells: rowcodec.Writer{OneNaN: true, SortMaps: true}}
	for i, f := range sc.Fields() {
		if (!events || !debezium.IsExtra(f.Name)) && !strings.EqualFold(f.Name, rest) {
			p.columns = append(p.columns, coveredColumn{f.ID, i, shapeOf(f)})
		}
	}
	slices.SortFunc(p.columns, func(a, b coveredColumn) int { return a.id - b.id })
	return p
}

func shapeOf(f iceberg.NestedField) string {
	text, children := strconv.Itoa(f.ID), schema.Children(f.Type)
	if len(children) == 0 {
		return text + " " + f.Type.String() + ";"
	}
	for _, child := range children {
		text += "(" + shapeOf(child) + ")"
	}
	return text
}

// take returns the fingerprint of a row over all the fingerprinter's columns.
func (p *fingerprinter) take(batch arrow.RecordBatch, row int) string {
	highest := 0
	if n := len(p.columns); n > 0 {
		highest = p.columns[n-1].id
	}
	shape, values := p.hash(batch, row, highest)
	return shape + values
}

func (p *fingerprinter) hash(batch arrow.RecordBatch, row, highest int) (shape, values string) {
	var shapes, cells []byte
	for _, c := range p.columns {
		if c.id <= highest {
			shapes, cells = append(shapes, c.shape...), p.cells.Append(cells, batch.Column(c.place), row)
		}
	}
	return fmt.Sprintf("%d-%06x-", highest, xxh3.Hash(shapes)>>40), fmt.Sprintf("%012x", xxh3.Hash(cells)>>16)
}

// compare reports whether a row has the stored fingerprint. known is false if the columns have changed so that this
// cannot be told.
func (p *fingerprinter) compare(stored string, batch arrow.RecordBatch, row int) (same, known bool) {
	number, _, _ := strings.Cut(stored, "-")
	highest, _ := strconv.Atoi(number)
	shape, values := p.hash(batch, row, highest)
	return stored == shape+values, strings.HasPrefix(stored, shape)
}
