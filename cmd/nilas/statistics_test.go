package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newestMetadata returns the path and the text of the last metadata file of table t.
func (c *cli) newestMetadata() (path, text string) {
	paths, err := filepath.Glob(filepath.Join(c.warehouse, "*", "t", "metadata", "*.metadata.json"))
	require.NoError(c.t, err)
	path = slices.Max(paths)
	data, err := os.ReadFile(path)
	require.NoError(c.t, err)
	return path, string(data)
}

// partitionStatistics returns some columns of the files that are registered for table t's current snapshot.
func (c *cli) partitionStatistics(columns string) (rows string) {
	var m struct {
		Current int64 `json:"current-snapshot-id"`
		Files   []struct {
			Snapshot int64  `json:"snapshot-id"`
			Path     string `json:"statistics-path"`
		} `json:"partition-statistics"`
	}
	_, text := c.newestMetadata()
	require.NoError(c.t, json.Unmarshal([]byte(text), &m))
	for _, f := range m.Files {
		if f.Snapshot == m.Current {
			_, body, _ := strings.Cut(c.ok("scan", f.Path, "--select", columns, "--output-format", "csv"), "\n")
			rows += body
		}
	}
	return rows
}

func TestPartitionStatisticsAreCountedAgainWhileTheRowsStayTheSame(t *testing.T) {
	const columns = "partition.p,data_record_count,data_file_count,position_delete_record_count,dv_count"
	for _, job := range [][]string{{"compact", "t"}, {"maintain", "t"}} {
		c := newCLI(t)
		c.createV3("id int, p string", "--partition-by", "p", "--set", "write.delete.mode=merge-on-read")
		c.ok("ingest", "t", c.file("a.csv", "id,p\n"+strings.Repeat("1,z\n", 30)+"2,z\n3,\n"))
		for range 12 {
			c.ok("ingest", "t", c.file("b.csv", "id,p\n4,a\n"))
		}
		analyzed := c.json("delete", "t", "--where", "id = 2")["snapshot_id"]
		path, text := c.newestMetadata()
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(text), &fields))
		fields["partition-statistics"] = fmt.Appendf(nil, `[{"snapshot-id":%s,"statistics-path":%q,"file-size-in-bytes":4}]`, analyzed, c.file("old.avro", "Obj\x01"))
		edited, err := json.Marshal(fields)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, edited, 0o666))

		c.ok(job...)
		c.ok("expire", "t", "--older-than", "0s")
		assert.Equal(t, ",1,1,0,0\na,12,1,0,0\nz,31,1,1,1\n", c.partitionStatistics(columns), job)

		c.ok("ingest", "t", c.file("b.csv", "id,p\n5,a\n"))
		c.ok("compact", "t", "--rewrite-all")
		assert.Empty(t, c.partitionStatistics(columns), "they were not in force before the compaction")
	}
}
