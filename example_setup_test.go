package nilas_test

import (
	"context"
	"log"
	"os"
	"strings"

	"github.com/nilas-io/nilas"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// temporaryDir makes a directory, and returns what removes it again.
func temporaryDir() (string, func()) {
	dir, err := os.MkdirTemp("", "nilas-example-")
	check(err)
	return dir, func() { check(os.RemoveAll(dir)) }
}

// temporaryCatalog opens an empty catalog, and returns what removes it again.
func temporaryCatalog(ctx context.Context) (*nilas.Catalog, func()) {
	dir, remove := temporaryDir()
	cat, err := nilas.Open(ctx, nilas.Options{Warehouse: dir})
	check(err)
	return cat, func() {
		check(cat.Close())
		remove()
	}
}

// tableOf makes the table shop.stock, with one commit for each CSV text.
func tableOf(ctx context.Context, cat *nilas.Catalog, commits ...string) *nilas.Table {
	for _, csv := range commits {
		_, err := cat.Ingest(ctx, "shop.stock", []string{"-"}, nilas.IngestOptions{Input: nilas.InputOptions{Stdin: strings.NewReader(csv)}})
		check(err)
	}
	table, err := cat.Table(ctx, "shop.stock")
	check(err)
	return table
}

// printRows prints a table as CSV.
func printRows(ctx context.Context, table *nilas.Table) {
	scan, err := table.Scan(nilas.ScanOptions{})
	check(err)
	defer scan.Close()
	_, err = scan.Export(ctx, nilas.ExportOptions{Writer: os.Stdout})
	check(err)
}
