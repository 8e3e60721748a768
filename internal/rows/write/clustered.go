package write

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Iceberg's metadata cannot say that a file is clustered, so its name does. It begins with the ids of the columns, as in
// "clustered_2_5-", and goes on like any other.
var clusteredName = regexp.MustCompile(`clustered_([0-9_]+)-[0-9a-f-]{36}-\d{5,}-\d{5,}\.parquet$`)

// ClusterPrefix returns the prefix for the names of files that are clustered by these columns, or "" without any.
func ClusterPrefix(ids []int) string {
	if len(ids) == 0 {
		return ""
	}
	prefix := []byte("clustered")
	for _, id := range slices.Sorted(slices.Values(ids)) {
		prefix = strconv.AppendInt(append(prefix, '_'), int64(id), 10)
	}
	return string(prefix) + "-"
}

// ClusteredBy returns the ids of the columns that a file is clustered by, in ascending order.
func ClusteredBy(path string) (ids []int) {
	match := clusteredName.FindStringSubmatch(path[strings.LastIndexByte(path, '/')+1:])
	if match == nil {
		return nil
	}
	for text := range strings.SplitSeq(match[1], "_") {
		id, _ := strconv.Atoi(text) // 0 is the id of no column
		ids = append(ids, id)
	}
	return ids
}
