package nilas_test

import (
	"context"
	"fmt"
	"os"

	"github.com/nilas-io/nilas"
)

func ExampleCatalog_ExportDir() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	tableOf(ctx, cat, "item,shelf,left\nnail,a/1,40\nbolt,b,7\nscrew,a/1,0\n")
	dir, removeDir := temporaryDir()
	defer removeDir()

	report, err := cat.ExportDir(ctx, "shop.stock", dir, nilas.ExportDirOptions{PartitionBy: "shelf", SortBy: "item"})
	check(err)
	fmt.Println(report.Rows, "rows in", report.FilesAdded, "files")
	partitions, err := os.ReadDir(dir)
	check(err)
	for _, partition := range partitions {
		fmt.Println(partition.Name())
	}
	// Output:
	// 3 rows in 2 files
	// shelf=a%2F1
	// shelf=b
}
