package props

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// ClusterByKey lists the columns that compaction clusters rows by. Renaming a column has to update the list.
const ClusterByKey = "nilas.cluster-by"

// ClusterKeys returns the cluster columns among those of sc, as schema.ParseClusterBy does. Other engines rename a column
// without changing the property, so a name that sc lacks is looked for in the table's other schemas, the latest first.
func ClusterKeys(p iceberg.Properties, sc *iceberg.Schema, others ...*iceberg.Schema) (schema.SortOrder, error) {
	keys, err := schema.ParseClusterBy(p[ClusterByKey], sc)
	if err == nil {
		return keys, nil
	}
	dropped := func(id int) bool {
		_, kept := sc.FindFieldByID(id)
		return !kept
	}
	for _, earlier := range slices.SortedFunc(slices.Values(others), func(a, b *iceberg.Schema) int { return b.ID - a.ID }) {
		if keys, err := schema.ParseClusterBy(p[ClusterByKey], earlier); err == nil && !slices.ContainsFunc(keys.SourceIDs(), dropped) {
			return keys, nil
		}
	}
	return keys, errs.Errorf("table property %s: %w; change it with {alter AlterOptions.ClusterBy}", ClusterByKey, err)
}
