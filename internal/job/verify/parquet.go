package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

func (c *checker) checkParquet(ctx context.Context, f *schema.DataFile, current bool, b *budget.Budget) error {
	file, err := c.open(ctx, f, b)
	if err != nil {
		return err
	}
	if err := file.CheckRows(f.Rows); err != nil {
		return err
	}
	kind := &c.layout.rows
	if f.Content == iceberg.EntryContentPosDeletes {
		kind = &c.layout.positions
	}
	stats, err := file.Metrics(kind.options)
	if err != nil {
		return err
	}
	if c.Deep {
		if err := c.checkRows(ctx, f, file, kind); err != nil {
			return err
		}
	}
	ids := file.IDs()
	for _, column := range kind.leaves {
		fault, recorded := "", f.Column(column.ID)
		if footer, stored := stats[column.ID]; !stored && (recorded.Size > 0 || ids[column.ID]) {
			fault = "the column " + column.FullName() + " is missing or misplaced"
		} else if stored && !column.Repeated && f.Rows > 0 {
			fault = contradiction(column, recorded, exact(column.Type, footer, recorded))
		}
		if fault != "" {
			return errs.Invalid("%s is not the file that its manifest describes: by its footer, %s", f.Path, fault)
		}
	}
	if current && c.layout.current.Retyped != nil {
		return c.checkConverted(f, file)
	}
	return nil
}

// checkConverted finds what a writer has committed after a retype that it did not know of.
func (c *checker) checkConverted(f *schema.DataFile, file *read.File) error {
	at := c.layout.current
	if slices.ContainsFunc(f.EqualityIDs, func(id int) bool { return at.Retyped[id] != 0 }) {
		return errs.Invalid("%s deletes rows by a column in the type from before it was converted, so it misses the converted rows: "+
			"convert the file by repeating {alter AlterOptions.RetypeColumns} with the column's present type", f.Path)
	}
	if f.Content != iceberg.EntryContentData {
		return nil
	}
	_, err := file.Metrics(at.Options(at.Columns, f))
	return err
}

// open tells a file that was rewritten in place, which scans take, from one that was cut short.
func (c *checker) open(ctx context.Context, f *schema.DataFile, b *budget.Budget) (*read.File, error) {
	file, err := read.Open(ctx, read.Stored(c.Table.Store, f.Path, f.Size), b)
	if errors.Is(err, errs.ErrInvalidInput) {
		if whole, failed := read.Open(ctx, read.Recorded(c.Table.Store, f.Path, f.Size), b); failed == nil && whole.Rows() == f.Rows {
			return nil, fmt.Errorf("%w; it is whole and has the recorded number of rows, but an engine that goes by the size can misread it", err)
		}
	}
	return file, err
}

// exact keeps of a footer's statistics what is known of the values themselves. A writer may have cut a text's bounds
// shorter there than in the manifest, so those count only where they prove that a value lies beyond the recorded ones.
func exact(t iceberg.Type, footer, recorded schema.ColumnStats) schema.ColumnStats {
	if kind := schema.KindOf(t); footer.Lower == nil || kind != schema.String && kind != schema.Binary && kind != schema.Fixed {
		return footer
	}
	lower, upper := footer.Lower, footer.Upper
	footer.Lower, footer.Upper = nil, nil
	if !bytes.HasPrefix(recorded.Lower, lower) {
		footer.Lower = lower
	}
	// Rounding up changes the last character, of up to four bytes.
	if stem := upper[:max(len(upper)-4, 0)]; !bytes.HasPrefix(recorded.Upper, stem) {
		footer.Upper = upper
	}
	return footer
}

// checkRows decodes every page, and compares the rows with all that lets a reader skip some of them.
func (c *checker) checkRows(ctx context.Context, f *schema.DataFile, file *read.File, kind *columns) error {
	const magic = "PAR1"
	start, err := store.ReadRange(store.ForData(ctx), c.Table.Store, f.Path, store.Range{Length: int64(len(magic))})
	if err != nil {
		return err
	} else if string(start) != magic {
		return errs.Invalid("%s is damaged: it does not start as a Parquet file does", f.Path)
	}
	claims, err := file.Claims(ctx, kind.options)
	if err != nil {
		return err
	}
	var checks []rowCheck
	stored := map[int]schema.Column{}
	for _, column := range kind.leaves {
		if own, ok := claims[column.ID]; ok {
			stored[column.ID], checks = column, append(checks, newBoundsCheck(column, f, own))
		}
	}
	if f.Content == iceberg.EntryContentData {
		checks = append(checks, partitionChecks(c.layout.specs[f.SpecID], f.Partition, stored)...)
	}
	if f.SortOrderID != nil && f.Content != iceberg.EntryContentPosDeletes {
		checks = append(checks, newOrderCheck(c.layout.orders[*f.SortOrderID], stored))
	}
	for batch, err := range file.Read(ctx, kind.options) {
		if err != nil {
			return err
		}
		for _, check := range checks {
			if fault := check(batch); fault != "" {
				return errs.Invalid("%s: %s", f.Path, fault)
			}
		}
	}
	return nil
}
