// Package nilas writes, reads and compacts Apache Iceberg tables in a fixed memory budget.
//
// [Open] a catalog, then create or load a [Table]. Every call that changes a table makes one atomic
// commit and returns a [Report]. If it fails the table is as it was, unless the error is
// [ErrCommitUnknown]. The package prints nothing and changes no setting of the Go runtime.
package nilas
