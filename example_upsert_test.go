package nilas_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas"
)

// Keep a running total for each shop.
func ExampleTable_Upsert() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()

	table, _, err := cat.CreateTable(ctx, "shop.totals", nilas.CreateOptions{Definition: nilas.Definition{
		Schema:     "shop string, sold long",
		Key:        "shop",
		Properties: map[string]string{"nilas.merge-engine": "aggregation", "nilas.aggregate.sold": "sum"},
	}})
	check(err)
	columns, err := table.Schema()
	check(err)

	for _, records := range []string{
		`{"shop": "oslo", "sold": 2} {"shop": "oslo", "sold": 3}`,
		`{"shop": "oslo", "sold": 1} {"shop": "turku", "sold": 4}`,
	} {
		reader := array.NewJSONReader(strings.NewReader(records), columns)
		report, err := table.Upsert(ctx, reader, nilas.UpsertOptions{})
		reader.Release()
		check(err)
		fmt.Println(report.KeysInserted, "inserted,", report.KeysUpdated, "updated")
	}

	printRows(ctx, table)
	// Output:
	// 1 inserted, 0 updated
	// 1 inserted, 1 updated
	// shop,sold
	// oslo,6
	// turku,4
}

// Apply a log of changes to a table, which the first call creates.
func ExampleCatalog_Upsert() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()

	opts := nilas.UpsertSourceOptions{OpColumn: "op"}
	opts.Definition.Key = "id"
	opts.Input.Stdin = strings.NewReader("op,id,city\ninsert,1,Oslo\ninsert,2,Turku\nupdate,1,Bergen\ndelete,2,\n")
	_, err := cat.Upsert(ctx, "shop.customers", []string{"-"}, opts)
	check(err)

	table, err := cat.Table(ctx, "shop.customers")
	check(err)
	printRows(ctx, table)
	// Output:
	// id,city
	// 1,Bergen
}
