package nilas_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nilas-io/nilas"
)

func ExampleStreamOptions() {
	ctx := context.Background()
	cat, cleanUp := temporaryCatalog(ctx)
	defer cleanUp()

	var opts nilas.IngestOptions
	opts.OffsetColumn = "seq"
	opts.Stream = &nilas.StreamOptions{CommitEvery: time.Minute, CommitRows: 2, Committed: func(c nilas.StreamCommit) {
		fmt.Println("added", c.RowsAdded, "skipped", c.RowsSkipped, "up to", c.Offsets[""])
	}}
	// The producer starts again from an earlier offset.
	for _, input := range []string{"seq,page\n1,a\n2,b\n3,c\n", "seq,page\n2,b\n3,c\n4,d\n"} {
		opts.Input.Stdin = strings.NewReader(input)
		_, err := cat.Ingest(ctx, "web.clicks", []string{"-"}, opts)
		check(err)
	}

	table, err := cat.Table(ctx, "web.clicks")
	check(err)
	streams, err := table.Offsets(ctx)
	check(err)
	fmt.Println("resume after", streams[0].OffsetColumn, streams[0].Offsets[""])
	// Output:
	// added 2 skipped 0 up to 2
	// added 1 skipped 0 up to 3
	// added 1 skipped 2 up to 4
	// resume after seq 4
}
