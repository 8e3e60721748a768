package nilas_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// temporaryCatalog opens an empty catalog, and returns what removes it again.
func temporaryCatalog(ctx context.Context) (*nilas.Catalog, func()) {
	dir, err := os.MkdirTemp("", "nilas-example-")
	check(err)
	cat, err := nilas.Open(ctx, nilas.Options{Warehouse: dir})
	check(err)
	return cat, func() {
		check(cat.Close())
		check(os.RemoveAll(dir))
	}
}

// Append Arrow batches in two commits, compact them into one sorted file, and read some rows back.
func Example() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()

	table, _, err := cat.CreateTable(ctx, "logs.events", nilas.CreateOptions{Definition: nilas.Definition{
		Schema: "service string not null, status int",
		SortBy: "service",
	}})
	check(err)
	columns, err := table.Schema()
	check(err)

	for _, rows := range []string{
		`{"service": "search", "status": 503} {"service": "auth", "status": 200}`,
		`{"service": "billing", "status": 500}`,
	} {
		reader := array.NewJSONReader(strings.NewReader(rows), columns)
		_, err := table.Append(ctx, reader, nilas.WriteOptions{})
		reader.Release()
		check(err)
	}

	plan, err := table.PlanCompaction(ctx, nilas.CompactOptions{})
	check(err)
	report, err := plan.Run(ctx)
	check(err)
	fmt.Println(report.FilesRemoved, "files became", report.FilesAdded)

	scan, err := table.Scan(nilas.ScanOptions{Select: []string{"service"}, Where: "status >= 500"})
	check(err)
	for batch, err := range scan.Batches(ctx) {
		check(err)
		fmt.Println(batch.Column(0))
	}
	// Output:
	// 2 files became 1
	// ["billing" "search"]
}

func ExampleCatalog_Ingest() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()

	csv := "day;zip;amount\n2026-01-01;00501;12,50\n2026-01-02;10001;7,25\n"
	report, err := cat.Ingest(ctx, "shop.sales", []string{"-"}, nilas.IngestOptions{
		Definition: nilas.Definition{Schema: "amount decimal(8,2)", PartitionBy: "day"},
		Input:      nilas.InputOptions{Stdin: strings.NewReader(csv)},
	})
	check(err)
	fmt.Println(report.Definition.Schema)
	fmt.Println(report.RowsAdded, "rows in", report.FilesAdded, "files")
	// Output:
	// day date, zip string, amount decimal(8,2)
	// 2 rows in 2 files
}

// Splits can be read in any order, each on a goroutine or a machine of its own.
func ExampleScan_Splits() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	_, err := cat.Ingest(ctx, "visits", []string{"-"}, nilas.IngestOptions{
		Definition: nilas.Definition{PartitionBy: "city"},
		Input:      nilas.InputOptions{Stdin: strings.NewReader("city,id\nOslo,1\nOslo,2\nTurku,3\n")},
	})
	check(err)

	scan, err := cat.Scan(ctx, "table:visits", nilas.ScanOptions{Select: []string{"id"}})
	check(err)
	defer scan.Close()
	for split, err := range scan.Splits(ctx) {
		check(err)
		for batch, err := range scan.Read(ctx, split) {
			check(err)
			fmt.Println(batch.Column(0))
		}
	}
	// Unordered output:
	// [1 2]
	// [3]
}
