package nilas_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas"
)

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
	defer scan.Close()
	for batch, err := range scan.Batches(ctx) {
		check(err)
		fmt.Println(batch.Column(0))
	}
	// Output:
	// 2 files became 1
	// ["billing" "search"]
}
