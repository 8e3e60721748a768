// Package scan reads tables: it prunes what a filter rules out, packs the rest into splits, and reads splits with their
// deletes applied. Pruning never drops a row that matches, and the order of the rows does not depend on how many
// readers run at once.
package scan

import (
	"encoding/json"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// SplitVersion is the version of the JSON form of a Split. It rises only when an older reader would
// return wrong rows by ignoring something new.
// A split is planned in the lowest version that can express it.
const SplitVersion = 2

// Split is one unit of reading: pieces of files of one partition, read one after another. It says
// everything that its reader needs but how to reach the storage, so it holds no secret.
type Split struct {
	Version int `json:"version"`
	// Partition shows the partition's values by field name, as text or nil, for people and schedulers.
	Partition map[string]any `json:"partition"`
	// TotalSize is the sum of the pieces' lengths.
	TotalSize int64  `json:"total_size"`
	FileCount int    `json:"file_count"`
	Files     []File `json:"files"`

	Selection
	// Table is set in a split of an Iceberg table.
	Table *TableContext `json:"table,omitempty"`
	// Source is set in a split of plain files. Its form belongs to the package that reads them.
	Source json.RawMessage `json:"source,omitempty"`
}

// Selection names the columns and rows to return.
type Selection struct {
	// Select is empty for every column.
	Select []string `json:"select,omitempty"`
	// Where is a filter that means the same in every time zone.
	Where string `json:"where,omitempty"`
}

// File is a piece of a file. Of a Parquet file it owns the row groups that start within it.
type File struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`

	// Rows is the number of rows in the whole file, deleted ones included. It and the fields below are
	// set for a table's files only.
	Rows       int64  `json:"rows,omitempty"`
	Sequence   int64  `json:"sequence_number,omitempty"`
	FirstRowID *int64 `json:"first_row_id,omitempty"`
	// AllMatch is set if the filter is known to select every row.
	AllMatch bool `json:"all_match,omitempty"`
	// NoNaN lists those of the filter's columns that are known to hold no NaN, which Parquet does not record.
	NoNaN []int `json:"no_nan,omitempty"`
	// Deletes are indexes into the split's TableContext.Deletes.
	Deletes []int `json:"deletes,omitempty"`

	// part and parts divide the piece's rows among the cores of one process. See read.Options.Part.
	part, parts int64
}

// TableContext is what the files of one split need to know of their table.
type TableContext struct {
	Schema *iceberg.Schema `json:"schema"`
	// Keys holds the columns that equality deletes compare, which Schema may have dropped.
	Keys    *iceberg.Schema     `json:"keys,omitempty"`
	Mapping iceberg.NameMapping `json:"name_mapping,omitempty"`
	// Retyped is that of Table.
	Retyped map[int]int `json:"retyped,omitempty"`
	// Aliases maps the id of each converted column in Keys to the other ids that the column has had.
	Aliases map[int][]int `json:"aliases,omitempty"`
	// Constants are the values of the identity partition fields, by source column id.
	Constants map[int]schema.Value `json:"constants,omitempty"`
	Deletes   []schema.DataFile    `json:"deletes,omitempty"`
}

// NewSplit returns the split that reads files, with its totals filled in.
func NewSplit(partition map[string]any, files []File) Split {
	s := Split{Version: 1, Partition: partition, Files: files}
	if partition == nil {
		s.Partition = map[string]any{}
	}
	for i, f := range files {
		s.TotalSize += f.Length / max(f.parts, 1)
		if i == 0 || f.Path != files[i-1].Path {
			s.FileCount++
		}
	}
	return s
}

// Validate checks a split that came from outside the process.
func (s Split) Validate() error {
	switch {
	case s.Version > SplitVersion:
		return errs.Unsupported("the split has version %d, and this Nilas reads up to version %d: upgrade it, or plan with this one", s.Version, SplitVersion)
	case s.Version < 1, (s.Table == nil) == (s.Source == nil), s.Table != nil && s.Table.Schema == nil:
		return errs.Invalid(`this is not a split: pass one element of the list "splits" that nilas splits --json prints`)
	}
	for _, f := range s.Files {
		if f.Offset < 0 || f.Length < 0 || f.Length > f.Size-f.Offset {
			return errs.Invalid("the split's piece of %s (offset %d, length %d) lies outside the file's %d bytes", f.Path, f.Offset, f.Length, f.Size)
		}
		for _, i := range f.Deletes {
			if s.Table == nil || i < 0 || i >= len(s.Table.Deletes) {
				return errs.Invalid("the split applies delete file number %d to %s but does not list it", i, f.Path)
			}
		}
	}
	return nil
}
