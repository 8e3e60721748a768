package merge

import (
	"cmp"
	"math"

	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/props"
)

// Limits decide where files and row groups end.
//
// Columns are written one after another, so the cuts are fixed beforehand, in rows, from estimated sizes.
// Finished row groups are then packed into files by their real sizes. If the estimate was too far off for
// that to give good files, the rows are cut again by the real sizes and rewritten.
type Limits struct {
	fileBytes, groupBytes, fileRows int64
}

const (
	// A file below smallShare of both limits is small: merging it with others is worth while.
	smallShare = 0.75
	// A further row group may take a file to packShare times the target size. If a row group exceeds largeShare times
	// the limit for row groups, the rows are cut again.
	packShare  = 1.1
	largeShare = 1.2
)

// NewLimits returns a table's limits, with at most rowCap rows in a file unless that is 0.
func NewLimits(settings props.Write, rowCap int64) Limits {
	return Limits{
		fileBytes:  settings.TargetFileSize,
		groupBytes: min(settings.RowGroupSize, settings.TargetFileSize),
		fileRows:   cmp.Or(rowCap, math.MaxInt64),
	}
}

// Small reports whether a file is well below both limits.
func (l Limits) Small(rows, bytes int64) bool {
	return float64(bytes) < smallShare*float64(l.fileBytes) && float64(rows) < smallShare*float64(l.fileRows)
}

// Large reports whether a file is so far beyond a limit that it is worth cutting.
func (l Limits) Large(rows, bytes int64) bool {
	const tooLarge = 1.8
	return rows > l.fileRows || float64(bytes) > tooLarge*float64(l.fileBytes) && l.Files(rows, bytes) > 1
}

// Files is the number of files that rows of the given size make.
func (l Limits) Files(rows, bytes int64) int64 {
	if rows == 0 {
		return 0
	}
	all := ruler{stretches: []write.Stretch{{Rows: rows, Bytes: float64(bytes)}}}
	perFile, _ := all.advance(float64(l.fileBytes), l.fileRows)
	return (rows-1)/perFile + 1
}

// cut returns the rows of each row group. Every file but the last is full, and its row groups are even.
func (l Limits) cut(stretches []write.Stretch) (groups []int64) {
	for r := (ruler{stretches: stretches}); ; {
		within := r
		rows, bytes := r.advance(float64(l.fileBytes), l.fileRows)
		if rows == 0 {
			return groups
		}
		// Half a row more than the limit is rounding, and no reason for another row group.
		count := math.Ceil((bytes - bytes/float64(2*rows)) / float64(l.groupBytes))
		for left := count; rows > 0; left-- {
			n := rows
			if left > 1 {
				n, _ = within.advance(bytes/count, rows)
			}
			groups, rows = append(groups, n), rows-n
		}
	}
}

func total(stretches []write.Stretch) (sum write.Stretch) {
	for _, s := range stretches {
		sum.Rows, sum.Bytes = sum.Rows+s.Rows, sum.Bytes+s.Bytes
	}
	return sum
}

// ruler measures rows off a list of stretches.
type ruler struct {
	stretches []write.Stretch
	// used counts the rows taken from the first.
	used int64
}

// advance takes the rows, at least one and at most maxRows, that come nearest to maxBytes.
func (r *ruler) advance(maxBytes float64, maxRows int64) (rows int64, bytes float64) {
	for ; len(r.stretches) > 0; r.stretches, r.used = r.stretches[1:], 0 {
		s := r.stretches[0]
		if s.Rows == 0 {
			continue
		}
		perRow := s.Bytes / float64(s.Rows)
		n := min(s.Rows-r.used, maxRows-rows)
		if fit := math.Round((maxBytes - bytes) / perRow); perRow > 0 && fit < float64(n) {
			n = max(int64(fit), 1-rows, 0)
		}
		rows, bytes, r.used = rows+n, bytes+float64(n)*perRow, r.used+n
		if r.used < s.Rows {
			break
		}
	}
	return rows, bytes
}

// fits reports whether a file may grow to so many rows and bytes by a further row group.
func (l Limits) fits(rows, bytes int64) bool {
	return rows <= l.fileRows && float64(bytes) <= packShare*float64(l.fileBytes)
}

// pack divides finished row groups into files, and reports whether the files are as near the limits as
// they should be.
func (l Limits) pack(groups []*write.Group) (files [][]*write.Group, good bool) {
	var rows, bytes int64
	good = true
	for _, g := range groups {
		size := g.Size()
		if g.Rows > 1 && float64(size) > largeShare*float64(l.groupBytes) {
			good = false
		}
		if len(files) == 0 || !l.fits(rows+g.Rows, bytes+size) {
			if len(files) > 0 && l.Small(rows, bytes) {
				good = false
			}
			files, rows, bytes = append(files, nil), 0, 0
		}
		files[len(files)-1] = append(files[len(files)-1], g)
		rows, bytes = rows+g.Rows, bytes+size
	}
	return files, good
}
