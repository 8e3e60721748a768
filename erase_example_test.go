package nilas_test

import (
	"context"
	"fmt"

	"github.com/nilas-io/nilas"
)

// An erasure takes the history that holds the rows with it, so no rollback brings them back.
func ExampleTable_Erase() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	table := tableOf(ctx, cat, "item,left\nnail,40\nbolt,7\n", "item,left\nscrew,3\n")

	receipt, err := table.Erase(ctx, nilas.EraseOptions{Where: "item = 'bolt'"})
	check(err)
	fmt.Println("rows:", receipt.RowsRemoved, "snapshots:", len(receipt.Snapshots), "complete:", receipt.Complete)
	// Output: rows: 1 snapshots: 2 complete: true
}
