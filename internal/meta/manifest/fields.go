package manifest

import (
	"fmt"
	"strings"
)

// Field ids of manifest entries, from the specification.
const (
	idStatus          = 0
	idSnapshot        = 1
	idDataFile        = 2
	idSequence        = 3
	idFileSequence    = 4
	idPath            = 100
	idFormat          = 101
	idPartition       = 102
	idRows            = 103
	idSize            = 104
	idBlockSize       = 105
	idColumnSizes     = 108
	idValueCounts     = 109
	idNullCounts      = 110
	idLowerBounds     = 125
	idUpperBounds     = 128
	idKeyMetadata     = 131
	idSplitOffsets    = 132
	idContent         = 134
	idEqualityIDs     = 135
	idNaNCounts       = 137
	idSortOrder       = 140
	idFirstRowID      = 142
	idReferencedFile  = 143
	idContentOffset   = 144
	idContentSize     = 145
	idDeletedFilePath = 2147483546 // the column file_path of a position delete file
)

// Field ids of manifest lists.
const (
	idListPath         = 500
	idListLength       = 501
	idListSpec         = 502
	idListSnapshot     = 503
	idListAddedFiles   = 504
	idListExistFiles   = 505
	idListDeletedFiles = 506
	idListPartitions   = 507
	idContainsNull     = 509
	idLowerBound       = 510
	idUpperBound       = 511
	idListAddedRows    = 512
	idListExistRows    = 513
	idListDeletedRows  = 514
	idListSequence     = 515
	idListMinSequence  = 516
	idListContent      = 517
	idContainsNaN      = 518
	idListKeyMetadata  = 519
	idListFirstRowID   = 520
)

const (
	avroInt    = `"int"`
	avroLong   = `"long"`
	avroBytes  = `"bytes"`
	avroString = `"string"`
)

func required(name string, id int, typ string) string {
	return fmt.Sprintf(`{"name":%q,"type":%s,"field-id":%d}`, name, typ, id)
}

func optional(name string, id int, typ string) string {
	return fmt.Sprintf(`{"name":%q,"type":["null",%s],"default":null,"field-id":%d}`, name, typ, id)
}

// record leaves out fields that are "".
func record(name string, fields ...string) string {
	var present []string
	for _, f := range fields {
		if f != "" {
			present = append(present, f)
		}
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(present, ","))
}

func only(condition bool, field string) string {
	if condition {
		return field
	}
	return ""
}

func listOf(id int, typ string) string {
	return fmt.Sprintf(`{"type":"array","items":%s,"element-id":%d}`, typ, id)
}

// byColumn is a map from column id. Its value's field id follows its key's.
func byColumn(keyID int, typ string) string {
	pair := record(fmt.Sprintf("k%d_v%d", keyID, keyID+1), required("key", keyID, avroInt), required("value", keyID+1, typ))
	return fmt.Sprintf(`{"type":"array","items":%s,"logicalType":"map"}`, pair)
}

// entrySchema lists the fields in the order in which appendEntry writes them.
func entrySchema(version int, partition []string) string {
	file := record("r2",
		only(version > 1, required("content", idContent, avroInt)),
		required("file_path", idPath, avroString),
		required("file_format", idFormat, avroString),
		required("partition", idPartition, record("r102", partition...)),
		required("record_count", idRows, avroLong),
		required("file_size_in_bytes", idSize, avroLong),
		only(version == 1, required("block_size_in_bytes", idBlockSize, avroLong)),
		optional("column_sizes", idColumnSizes, byColumn(117, avroLong)),
		optional("value_counts", idValueCounts, byColumn(119, avroLong)),
		optional("null_value_counts", idNullCounts, byColumn(121, avroLong)),
		optional("nan_value_counts", idNaNCounts, byColumn(138, avroLong)),
		optional("lower_bounds", idLowerBounds, byColumn(126, avroBytes)),
		optional("upper_bounds", idUpperBounds, byColumn(129, avroBytes)),
		optional("key_metadata", idKeyMetadata, avroBytes),
		optional("split_offsets", idSplitOffsets, listOf(133, avroLong)),
		only(version > 1, optional("equality_ids", idEqualityIDs, listOf(136, avroInt))),
		optional("sort_order_id", idSortOrder, avroInt),
		only(version > 2, optional("first_row_id", idFirstRowID, avroLong)),
		only(version > 1, optional("referenced_data_file", idReferencedFile, avroString)),
		only(version > 2, optional("content_offset", idContentOffset, avroLong)),
		only(version > 2, optional("content_size_in_bytes", idContentSize, avroLong)))
	return record("manifest_entry",
		required("status", idStatus, avroInt),
		only(version == 1, required("snapshot_id", idSnapshot, avroLong)),
		only(version > 1, optional("snapshot_id", idSnapshot, avroLong)),
		only(version > 1, optional("sequence_number", idSequence, avroLong)),
		only(version > 1, optional("file_sequence_number", idFileSequence, avroLong)),
		required("data_file", idDataFile, file))
}

// listSchema lists the fields in the order in which appendFile writes them.
func listSchema(version int) string {
	summary := record("r508",
		required("contains_null", idContainsNull, `"boolean"`),
		optional("contains_nan", idContainsNaN, `"boolean"`),
		optional("lower_bound", idLowerBound, avroBytes),
		optional("upper_bound", idUpperBound, avroBytes))
	count := required
	if version == 1 {
		count = optional
	}
	return record("manifest_file",
		required("manifest_path", idListPath, avroString),
		required("manifest_length", idListLength, avroLong),
		required("partition_spec_id", idListSpec, avroInt),
		only(version > 1, required("content", idListContent, avroInt)),
		only(version > 1, required("sequence_number", idListSequence, avroLong)),
		only(version > 1, required("min_sequence_number", idListMinSequence, avroLong)),
		required("added_snapshot_id", idListSnapshot, avroLong),
		count("added_files_count", idListAddedFiles, avroInt),
		count("existing_files_count", idListExistFiles, avroInt),
		count("deleted_files_count", idListDeletedFiles, avroInt),
		count("added_rows_count", idListAddedRows, avroLong),
		count("existing_rows_count", idListExistRows, avroLong),
		count("deleted_rows_count", idListDeletedRows, avroLong),
		optional("partitions", idListPartitions, listOf(508, summary)),
		optional("key_metadata", idListKeyMetadata, avroBytes),
		only(version > 2, optional("first_row_id", idListFirstRowID, avroLong)))
}
