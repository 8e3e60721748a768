package nilas_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/nilas-io/nilas"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, remove := temporaryDir()
	defer remove()

	cat, err := nilas.Open(ctx, nilas.Options{Warehouse: dir, Memory: 256 << 20})
	check(err)
	defer cat.Close()
	_, err = cat.Table(ctx, "logs.events")
	fmt.Println("missing:", errors.Is(err, nilas.ErrNotFound))
	// Output: missing: true
}

// Creating a table again with the same definition does nothing, so a program can do it at every start.
func ExampleCatalog_CreateTable() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()

	opts := nilas.CreateOptions{Definition: nilas.Definition{
		Schema:      "ts timestamptz not null, service string, embedding vector(3)",
		PartitionBy: "day(ts)",
		SortBy:      "service, ts",
	}}
	for range 2 {
		table, report, err := cat.CreateTable(ctx, "logs.events", opts)
		check(err)
		fmt.Println(table.Definition().PartitionBy, "new:", report.NothingToDo == "")
	}
	names, err := cat.Tables(ctx, "logs")
	check(err)
	fmt.Println(names)
	// Output:
	// day(ts) new: true
	// day(ts) new: false
	// [logs.events]
}

func ExampleCatalog_Drop() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	tableOf(ctx, cat, "item,left\nnail,40\n")

	report, err := cat.Drop(ctx, "shop.stock", nilas.DropOptions{Purge: true})
	check(err)
	fmt.Println("dropped:", report.Dropped, "files deleted:", report.FilesRemoved > 0)
	// Output: dropped: true files deleted: true
}

// Give a table another name. Without Purge, dropping it leaves its files.
func ExampleCatalog_Register() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	tableOf(ctx, cat, "item,left\nnail,40\n")

	dropped, err := cat.Drop(ctx, "shop.stock", nilas.DropOptions{})
	check(err)
	_, err = cat.Register(ctx, "archive.stock", dropped.MetadataFile, nilas.RegisterOptions{})
	check(err)

	table, err := cat.Table(ctx, "archive.stock")
	check(err)
	printRows(ctx, table)
	// Output:
	// item,left
	// nail,40
}
