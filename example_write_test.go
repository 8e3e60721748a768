package nilas_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/nilas-io/nilas"
)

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

// The idempotency key makes the second call commit nothing.
func ExampleTable_Append() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	table, _, err := cat.CreateTable(ctx, "shop.stock", nilas.CreateOptions{Definition: nilas.Definition{Schema: "item string, left long"}})
	check(err)

	columns := arrow.NewSchema([]arrow.Field{{Name: "item", Type: arrow.BinaryTypes.String}, {Name: "left", Type: arrow.PrimitiveTypes.Int32}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	builder.Field(0).(*array.StringBuilder).AppendValues([]string{"nail", "bolt"}, nil)
	builder.Field(1).(*array.Int32Builder).AppendValues([]int32{40, 7}, nil)
	batch := builder.NewRecordBatch()

	for range 2 {
		reader, err := array.NewRecordReader(columns, []arrow.RecordBatch{batch})
		check(err)
		report, err := table.Append(ctx, reader, nilas.WriteOptions{IdempotencyKey: "delivery-17"})
		reader.Release()
		check(err)
		fmt.Println(report.RowsAdded, "rows added")
	}
	// Output:
	// 2 rows added
	// 0 rows added
}

func ExampleTable_Overwrite() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	table := tableOf(ctx, cat, "item,left\nnail,40\nbolt,7\n")

	columns, err := table.Schema()
	check(err)
	reader := array.NewJSONReader(strings.NewReader(`{"item": "bolt", "left": 100}`), columns)
	defer reader.Release()
	report, err := table.Overwrite(ctx, reader, nilas.OverwriteOptions{Where: "item = 'bolt'"}, nilas.WriteOptions{})
	check(err)
	fmt.Println(report.RowsRemoved, "row replaced by", report.RowsAdded)
	// Output: 1 row replaced by 1
}

// Adopt a Parquet file where it lies.
func ExampleTable_AddFiles() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	dir, removeDir := temporaryDir()
	defer removeDir()
	file := filepath.Join(dir, "stock.parquet")
	rows, err := cat.Scan(ctx, "-", nilas.ScanOptions{Input: nilas.InputOptions{Stdin: strings.NewReader("item,left\nnail,40\n")}})
	check(err)
	defer rows.Close()
	_, err = rows.Export(ctx, nilas.ExportOptions{Path: file})
	check(err)

	table, _, err := cat.CreateTable(ctx, "shop.stock", nilas.CreateOptions{Like: file})
	check(err)
	_, err = table.AddFiles(ctx, []string{file}, nilas.AddFilesOptions{})
	check(err)
	printRows(ctx, table)
	// Output:
	// item,left
	// nail,40
}

// A delete conflicts with rows that another writer has added since the table was loaded. Refresh and call again.
func ExampleTable_Delete() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	table := tableOf(ctx, cat, "item,left\nnail,40\nbolt,0\n")
	tableOf(ctx, cat, "item,left\nscrew,0\n") // the other writer

	soldOut := nilas.DeleteOptions{Where: "left = 0"}
	report, err := table.Delete(ctx, soldOut)
	if errors.Is(err, nilas.ErrConflict) {
		fmt.Println("conflict")
		check(table.Refresh(ctx))
		report, err = table.Delete(ctx, soldOut)
	}
	check(err)
	fmt.Println(report.RowsRemoved, "rows deleted")
	// Output:
	// conflict
	// 2 rows deleted
}
