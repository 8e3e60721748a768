package manifest

import (
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// DeleteIndex finds the delete files that apply to a data file. Once all are added, it is safe for concurrent use.
type DeleteIndex struct {
	tree   *Tree
	schema *iceberg.Schema
	// byFile holds the position deletes and deletion vectors that name one data file.
	byFile      map[string][]*Entry
	byPartition map[PartitionID][]*Entry
	// global holds the equality deletes of unpartitioned specs.
	global []*Entry
}

// NewDeleteIndex returns an empty index.
func (t *Tree) NewDeleteIndex() *DeleteIndex {
	return &DeleteIndex{tree: t, schema: t.metadata.CurrentSchema(), byFile: map[string][]*Entry{}, byPartition: map[PartitionID][]*Entry{}}
}

// Add adds the live entry of a delete file.
func (x *DeleteIndex) Add(e Entry) {
	switch f := &e.File; {
	case f.Content == iceberg.EntryContentPosDeletes && referencedFile(f) != "":
		path := referencedFile(f)
		x.byFile[path] = append(x.byFile[path], &e)
	case x.tree.IsGlobal(f):
		x.global = append(x.global, &e)
	default:
		id := PartitionOf(f)
		x.byPartition[id] = append(x.byPartition[id], &e)
	}
}

// IsGlobal reports whether a file is an equality delete that applies in every partition of every spec.
func (t *Tree) IsGlobal(f *schema.DataFile) bool {
	if f.Content != iceberg.EntryContentEqDeletes {
		return false
	}
	spec, err := t.Spec(f.SpecID)
	return err == nil && spec.IsUnpartitioned()
}

// For returns the delete files that apply to the entry of a data file, leaving out those whose statistics prove
// that they delete none of its rows. A deletion vector stands in for all position delete files.
func (x *DeleteIndex) For(data Entry) []Entry {
	var vectors, positions, equalities []Entry
	lists := [...][]*Entry{x.byFile[data.File.Path], x.global, nil}
	if len(x.byPartition) > 0 {
		lists[2] = x.byPartition[PartitionOf(&data.File)]
	}
	for _, list := range lists {
		for _, e := range list {
			switch f := &e.File; {
			case e.SequenceNumber < data.SequenceNumber:
			case f.Content == iceberg.EntryContentEqDeletes:
				if e.SequenceNumber > data.SequenceNumber && x.keysMayMeet(&data.File, f) {
					equalities = append(equalities, *e)
				}
			case IsVector(f):
				vectors = append(vectors, *e)
			case mayName(f, data.File.Path):
				positions = append(positions, *e)
			}
		}
	}
	if len(vectors) > 0 {
		positions = vectors
	}
	return append(positions, equalities...)
}

// mayName reports whether a position delete file may hold a data file's path.
func mayName(deletes *schema.DataFile, path string) bool {
	c := deletes.Column(idDeletedFilePath)
	return c.Lower == nil || c.Upper == nil || string(c.Lower) <= path && path <= string(c.Upper)
}

// keysMayMeet reports whether, in every key column, a row of data may equal a row of deletes.
func (x *DeleteIndex) keysMayMeet(data, deletes *schema.DataFile) bool {
	for _, id := range deletes.EqualityIDs {
		t, known := x.schema.FindTypeByID(id)
		a, b := data.Column(id), deletes.Column(id)
		if !known || mayHoldNull(data, a) && mayHoldNull(deletes, b) || schema.KindOf(t).Floating() || schema.KindOf(t) == schema.UUID {
			continue // Nulls equal nulls, bounds say nothing of NaN, and writers disagree on the order of UUIDs.
		}
		compare := schema.Compare(t)
		below := func(upper, lower schema.Value) bool {
			return schema.Valid(t, upper) && schema.Valid(t, lower) && compare(upper, lower) < 0
		}
		if below(a.Upper, b.Lower) || below(b.Upper, a.Lower) {
			return false
		}
	}
	return true
}

// mayHoldNull allows for the writers that leave the rows in which an enclosing struct is null out of both counts.
func mayHoldNull(f *schema.DataFile, c schema.ColumnStats) bool {
	return c.Nulls != 0 || c.Values != schema.Unknown && c.Values != f.Rows
}
