//go:build !amd64

package parquet

func prefetch(*byte, int, int) {}
