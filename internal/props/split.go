package props

import "github.com/apache/iceberg-go"

// Split holds the settings for packing files into splits.
type Split struct {
	TargetSize, OpenFileCost int64
}

// ForSplit returns the settings for packing files into splits. Nil gives the defaults.
func ForSplit(p iceberg.Properties) (Split, error) {
	r := reader{props: p}
	s := Split{r.number("read.split.target-size"), r.number("read.split.open-file-cost")}
	return s, r.err
}
