// Package nilas writes, reads and compacts Apache Iceberg tables in a fixed memory budget.
//
// [Open] a catalog, then create or load a [Table]. The calls of a [Catalog] take files and the names of tables, as the
// nilas command does, and those of a Table take and yield Arrow. Definitions and filters are text, in the words of
// the command's flags.
//
// A call that changes a table returns a [Report], or a struct that embeds one. It makes one atomic commit unless it
// says otherwise. If it fails the table is as it was, unless the error matches [ErrCommitUnknown] or [ErrPartlyDone].
//
// The zero value of an option is its default. Structs may gain fields, so write their literals with field names.
// The package prints nothing and changes no setting of the Go runtime.
package nilas
