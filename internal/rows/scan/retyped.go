package scan

import (
	"cmp"
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// aliases returns TableContext.Aliases for some delete files.
func (t *Table) aliases(files []schema.DataFile) map[int][]int {
	if t.former == nil {
		return nil
	}
	all := map[int][]int{}
	for _, f := range files {
		for _, id := range f.EqualityIDs {
			latest := cmp.Or(t.former[id], id)
			ids := []int{latest}
			for earlier, now := range t.former {
				if now == latest {
					ids = append(ids, earlier)
				}
			}
			if slices.Sort(ids); len(ids) > 1 {
				all[id] = slices.DeleteFunc(ids, func(other int) bool { return other == id })
			}
		}
	}
	return all
}

// checkKeys refuses a file that has a key of its equality deletes only in another type. The key would be read as null, so
// the deletes would miss their rows, or take all.
func (c *TableContext) checkKeys(f *File, file *read.File) error {
	if len(c.Aliases) == 0 {
		return nil
	}
	has := file.IDs()
	for _, i := range f.Deletes {
		for _, id := range c.Deletes[i].EqualityIDs {
			if !has[id] && slices.ContainsFunc(c.Aliases[id], func(other int) bool { return has[other] }) {
				return errs.Invalid("%s deletes rows by a column that %s has in another type, as happens if another engine was writing "+
					"when the column was converted: repair the table by repeating {alter AlterOptions.RetypeColumns} with the column's present type, "+
					"and read only snapshots from then on", c.Deletes[i].Path, f.Path)
			}
		}
	}
	return nil
}
