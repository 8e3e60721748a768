// Package schema holds what every floor needs to know of a table's shape: types and their values, partition transforms,
// sort orders, the description of a file, and the mapping to Arrow.
//
// Data has one form inside Nilas. A single value is a Value, in Iceberg's single-value bytes, and equal values have
// equal bytes once they have passed through Widen. A batch of rows has the Arrow types that ToArrow gives, which the
// comments call canonical.
package schema
