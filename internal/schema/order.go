package schema

import "github.com/apache/iceberg-go"

// SortOrder is a table's sort order. One without fields is unsorted.
type SortOrder struct {
	ID     int
	Fields []SortField
}

// SortField is one key of a sort order.
type SortField struct {
	SourceID   int
	Transform  iceberg.Transform
	Descending bool
	NullsFirst bool
}
