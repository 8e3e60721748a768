package schema

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
)

// reservedNames are those of Iceberg's metadata columns. Java refuses to read a top-level column that is spelled so.
var reservedNames = []string{"_file", "_pos", "_partition", "_spec_id", "_deleted", "_row_id", "_last_updated_sequence_number"}

// CheckNewNames refuses a name in sc that would keep Spark from reading the table: a reserved one, or one that differs
// from another only in letter case. It accepts the names that the same columns already had in old, which is nil for a
// new table.
func CheckNewNames(sc, old *iceberg.Schema) error {
	isNew := func(c Column) bool {
		if old == nil {
			return true
		}
		was, existed := old.FindFieldByID(c.ID)
		return !existed || was.Name != c.Name
	}
	seen := map[string]Column{}
	for c := range Columns(sc) {
		if len(c.Path) == 1 && slices.Contains(reservedNames, c.Name) && isNew(c) {
			return errs.Invalid("Iceberg reserves the name %s, and Spark cannot read a table that has such a column; choose another name for it", c.Name)
		}
		key := strings.ToLower(c.FullName())
		if other, taken := seen[key]; taken && (isNew(c) || isNew(other)) {
			return errs.Invalid("the table would have both %s and %s, which Spark cannot tell apart; choose another name for one", other.FullName(), c.FullName())
		}
		seen[key] = c
	}
	return nil
}

// WarnOfNewTypes tells warn of the columns of sc whose types Spark lacks. Those that old has are passed over; it is nil
// for a new table.
func WarnOfNewTypes(sc, old *iceberg.Schema, warn func(string)) {
	var names []string
	for c := range Columns(sc) {
		if kind := KindOf(c.Type); kind != Time && kind != TimestampNs {
			continue
		}
		if old != nil {
			if _, existed := old.FindFieldByID(c.ID); existed {
				continue
			}
		}
		names = append(names, c.FullName()+" "+TypeName(c.Type))
	}
	if len(names) > 0 {
		warn(errs.Sprintf("Spark's Iceberg reader cannot open a table with a time or a nanosecond timestamp (%s); "+
			"if Spark is to read this one, use string for a time, and timestamp or timestamptz with {InputOptions.TruncateNanos}", strings.Join(names, ", ")))
	}
}
