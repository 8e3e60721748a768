package nilas_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/nilas-io/nilas"
)

// The source would usually be topics, such as "kafka://kafka:9092/shop.public.*". These messages are as kcat -J prints them.
func ExampleCatalog_Replicate() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	events := `
{"topic":"stock","partition":0,"offset":0,"key":{"id":1},"payload":{"op":"c","source":{"table":"stock"},"after":{"id":1,"item":"red pen"}}}
{"topic":"staff","partition":0,"offset":0,"key":{"id":7},"payload":{"op":"c","source":{"table":"staff"},"after":{"id":7,"name":"Ada L."}}}
{"topic":"stock","partition":0,"offset":1,"key":{"id":1},"payload":{"op":"u","source":{"table":"stock"},"after":{"id":1,"item":"blue pen"}}}`

	report, err := cat.Replicate(ctx, "shop", []string{"-"}, nilas.ReplicateOptions{Input: nilas.InputOptions{Stdin: strings.NewReader(events)}})
	check(err)
	for _, loaded := range report.Tables {
		fmt.Println(loaded.Table, loaded.Offsets)
		table, err := cat.Table(ctx, loaded.Table)
		check(err)
		printRows(ctx, table)
	}
	// Output:
	// shop.staff map[staff/0:0]
	// id,name
	// 7,Ada L.
	// shop.stock map[stock/0:1]
	// id,item
	// 1,blue pen
}
