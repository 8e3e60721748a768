package parquet

// prefetch starts to load into the cache the byte at an offset from base, which need not be valid memory.
//
//go:noescape
func prefetch(base *byte, offset int)
