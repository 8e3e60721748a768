package schema

import "github.com/apache/iceberg-go"

// Unclaimed returns a metadata column under a name that no column of sc has. It adds underscores until the name is
// free.
func Unclaimed(sc *iceberg.Schema, column iceberg.NestedField) iceberg.NestedField {
	for {
		if _, taken := sc.FindFieldByName(column.Name); !taken {
			return column
		}
		column.Name += "_"
	}
}

// Lineage returns the columns of row lineage, to be stored beside those of sc. Other readers refuse a file in which
// two columns share a name.
func Lineage(sc *iceberg.Schema) []iceberg.NestedField {
	return []iceberg.NestedField{Unclaimed(sc, iceberg.RowID()), Unclaimed(sc, iceberg.LastUpdatedSequenceNumber())}
}
