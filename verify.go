package nilas

import (
	"context"
	"errors"

	"github.com/nilas-io/nilas/internal/job/verify"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// VerifyOptions adjust Verify.
type VerifyOptions struct {
	// Deep reads every row, and compares it with checksums, bounds, its partition and its file's sort order.
	Deep bool
}

// Problem is a file that is not what the table's metadata says.
type Problem struct {
	// Path names the file. It is empty if the table's metadata file cannot be loaded.
	Path string `json:"path"`
	// Message says what is wrong with the file.
	Message string `json:"message"`
	// Current is true if the current snapshot uses the file.
	Current bool `json:"current"`
}

// VerifyReport says what Verify looked at and found.
type VerifyReport struct {
	// Table is the table's full name.
	Table string `json:"table"`
	// Deep is true if the contents of the files were checked too.
	Deep bool `json:"deep"`
	// Snapshots and Manifests count the snapshots and manifests that were checked.
	Snapshots int `json:"snapshots"`
	Manifests int `json:"manifests"`
	// Files counts the data files, delete files and deletion vectors of all snapshots. Rows and Bytes are their totals.
	Files int64 `json:"files"`
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
	// FilesUnread counts the files whose contents Nilas cannot check, such as ORC files. A warning says why.
	FilesUnread int64 `json:"files_unread"`
	// Damaged counts the problems, and Problems lists up to 10,000 of them by path.
	Damaged  int64     `json:"damaged"`
	Problems []Problem `json:"problems"`
	// Seconds and IO are the time and the traffic of the work.
	Seconds float64 `json:"seconds"`
	IO      IO      `json:"io"`
}

// Verify checks that every file of every snapshot exists, with the size, rows and statistics that the metadata
// records. The table is given by its name or as a *.metadata.json file. Damage is in the report: an error means that
// Verify could not finish looking.
func (c *Catalog) Verify(ctx context.Context, table string, opts VerifyOptions) (VerifyReport, error) {
	load := c.inner.OpenFile
	if !metadata.IsFile(table) {
		name, err := catalog.FullName(table)
		if err != nil {
			return VerifyReport{}, err
		}
		table, load = name, c.inner.Load
	}
	ctx, call := c.begin(ctx, table)
	var res verify.Result
	t, err := load(ctx, table)
	if errors.Is(err, metadata.ErrDamaged) {
		res, err = verify.Result{Damaged: 1, Problems: []verify.Problem{{Message: err.Error(), Current: true}}}, nil
	} else if err == nil {
		job := verify.Job{Table: t, Deep: opts.Deep, Budget: t.Metadata.Beside(call.budget), Progress: call.progress, Warn: c.warn}
		res, err = job.Run(ctx)
	}
	if err != nil {
		return VerifyReport{}, err
	}
	cost := call.report()
	rep := VerifyReport{
		Table: table, Deep: opts.Deep, Snapshots: res.Snapshots, Manifests: res.Manifests, Files: res.Files, Rows: res.Rows, Bytes: res.Bytes,
		FilesUnread: res.Unread, Damaged: res.Damaged, Problems: []Problem{}, Seconds: cost.Seconds, IO: cost.IO,
	}
	for _, p := range res.Problems {
		rep.Problems = append(rep.Problems, Problem{p.Path, p.Message, p.Current})
	}
	return rep, nil
}
