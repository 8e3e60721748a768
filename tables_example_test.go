package nilas_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nilas-io/nilas"
)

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

func ExampleCatalog_Rename() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	tableOf(ctx, cat, "item,left\nnail,40\n")

	_, err := cat.Rename(ctx, "shop.stock", "archive.stock", nilas.RenameOptions{})
	check(err)
	table, err := cat.Table(ctx, "archive.stock")
	check(err)
	printRows(ctx, table)
	// Output:
	// item,left
	// nail,40
}

// Bring a table back. Without Purge, dropping it leaves its files.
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

func ExampleCatalog_Relocate() {
	ctx := context.Background()
	dir, remove := temporaryDir()
	defer remove()
	cat, err := nilas.Open(ctx, nilas.Options{Warehouse: filepath.Join(dir, "old")})
	check(err)
	tableOf(ctx, cat, "item,left\napple,3\n")
	check(cat.Close())
	check(os.Rename(filepath.Join(dir, "old"), filepath.Join(dir, "new")))

	cat, err = nilas.Open(ctx, nilas.Options{Warehouse: filepath.Join(dir, "new")})
	check(err)
	defer cat.Close()
	_, err = cat.Relocate(ctx, "shop.stock", nilas.RelocateOptions{})
	check(err)
	printRows(ctx, tableOf(ctx, cat))
	// Output:
	// item,left
	// apple,3
}
