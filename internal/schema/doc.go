// Package schema holds what every floor needs to know of a table's shape: types and their values,
// partition transforms, sort orders, the description of a file, and the mapping to Arrow.
package schema
