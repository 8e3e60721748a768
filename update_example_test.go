package nilas_test

import (
	"context"
	"fmt"

	"github.com/nilas-io/nilas"
)

func ExampleTable_Update() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	table := tableOf(ctx, cat, "item,left,state\nnail,40,ok\nbolt,0,ok\n")

	report, err := table.Update(ctx, nilas.UpdateOptions{Set: []string{"state='sold out'", "left=null"}, Where: "left = 0"})
	check(err)
	fmt.Println(report.RowsChanged, "row changed")
	printRows(ctx, table)
	// Output:
	// 1 row changed
	// item,left,state
	// nail,40,ok
	// bolt,,sold out
}
