// Command icebergo compacts a table with iceberg-go's own bin-packing, as the benchmarks' peer. It makes the
// same calls as that project's "compact run" command, with the default settings.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/compaction"
	_ "modernc.org/sqlite"
)

func main() {
	warehouse := flag.String("warehouse", "warehouse", "directory of an embedded catalog")
	name := flag.String("table", "", "namespace.name of the table")
	flag.Parse()
	if err := compact(context.Background(), *warehouse, *name); err != nil {
		fmt.Fprintln(os.Stderr, "icebergo:", err)
		os.Exit(1)
	}
}

func compact(ctx context.Context, warehouse, name string) error {
	db, err := sql.Open("sqlite", filepath.Join(warehouse, "catalog.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	cat, err := sqlcatalog.NewCatalog("default", db, sqlcatalog.SQLite, iceberg.Properties{"warehouse": "file://" + warehouse})
	if err != nil {
		return err
	}
	t, err := cat.LoadTable(ctx, catalog.ToIdentifier(name))
	if err != nil {
		return err
	}
	plan, err := compaction.Analyze(ctx, t, compaction.DefaultConfig())
	if err != nil {
		return err
	}
	var groups []table.CompactionTaskGroup
	for _, g := range plan.Groups {
		groups = append(groups, table.CompactionTaskGroup{PartitionKey: g.PartitionKey, Tasks: g.Tasks, TotalSizeBytes: g.TotalSizeBytes})
	}
	tx := t.NewTransaction()
	if _, err := tx.RewriteDataFiles(ctx, groups, table.RewriteDataFilesOptions{}); err != nil {
		return err
	}
	_, err = tx.Commit(ctx)
	return err
}
