package load

import (
	"context"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
)

// sourceTables are those that change events have come from, in the order in which they appeared. The keys of two
// source tables may overlap, so a table takes the events of one, unless its property allows more.
type sourceTables []string

// note takes the source table of each row of a batch, and checks a new one against the table's properties.
func (s *sourceTables) note(names *array.String, t *catalog.Table) error {
	for row := range names.Len() {
		if name := names.Value(row); names.IsValid(row) && !slices.Contains(*s, name) {
			more := append(*s, strings.Clone(name))
			if err := more.check(t); err != nil {
				return err
			}
			*s = more
		}
	}
	return nil
}

func (s sourceTables) check(t *catalog.Table) error {
	have := t.Metadata.Properties()[props.SourceTablesKey]
	if strings.TrimSpace(have) == "" {
		have = s[0]
	}
	for _, name := range s {
		if debezium.Listed(have, name) {
			continue
		}
		return errs.Invalid("an event comes from the source table %s, but %s takes those of %s, and rows with equal keys would replace each other. "+
			"Send each source table's topic to a table of its own. If the source table was renamed, or no key can be in both, allow it with {Definition.Properties} or "+
			"'nilas alter': {AlterOptions.Set} %s", name, t.Name, have, shellescape.Quote(props.SourceTablesKey+"="+have+","+name))
	}
	return nil
}

// prepare checks the source tables against the version that a commit goes to, and stores the first if it has none.
func (s sourceTables) prepare(_ context.Context, current *catalog.Table, c *commit.Change) error {
	if len(s) == 0 {
		return nil
	}
	if len(props.List(current.Metadata.Properties(), props.SourceTablesKey)) == 0 {
		properties := iceberg.Properties{props.SourceTablesKey: s[0]}
		maps.Copy(properties, c.Properties)
		c.Properties = properties
	}
	return s.check(current)
}
