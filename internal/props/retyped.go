package props

import (
	"encoding/json"
	"errors"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// Retypes maps the id of each field that was converted to another type to the id of the field that took its place. A file
// that was written with the old id has no value for the new one. RetypedKey holds the map as a JSON object.
type Retypes map[int]int

// RetypesOf returns the Retypes in a table's properties. A property that another program has spoilt counts as empty.
func RetypesOf(p iceberg.Properties) Retypes {
	r, _ := parseRetypes(p[RetypedKey])
	return r
}

func parseRetypes(text string) (Retypes, error) {
	r := Retypes{}
	if text != "" && (json.Unmarshal([]byte(text), &r) != nil || r == nil) {
		return Retypes{}, errors.New("it must be a JSON object of field ids")
	}
	return r, nil
}

func (r Retypes) String() string {
	text, _ := json.Marshal(r) // Plain data cannot fail.
	return string(text)
}

// Latest returns the id under which the values of a field are now.
func (r Retypes) Latest(id int) int {
	for r[id] > id {
		id = r[id]
	}
	return id
}

// Former returns the earlier ids of the columns of read that were converted, each mapped to the column's present id.
// schemas are all schemas of the table, and an earlier id counts only if one of them has it.
func (r Retypes) Former(read *iceberg.Schema, schemas []*iceberg.Schema) (former map[int]int) {
	for old := range r {
		now := r.Latest(old)
		if _, found := read.FindFieldByID(now); !found {
			continue
		}
		var known, both bool
		for _, sc := range schemas {
			_, hasOld := sc.FindFieldByID(old)
			_, hasNew := sc.FindFieldByID(now)
			known, both = known || hasOld, both || hasOld && hasNew
		}
		// A schema that has both fields shows that the property was copied from another table.
		if known && !both {
			if former == nil {
				former = map[int]int{}
			}
			former[old] = now
		}
	}
	return former
}

// Between names a column of read that has taken the place of a column of written, or returns "".
func (r Retypes) Between(written, read *iceberg.Schema) string {
	if len(r) == 0 {
		return ""
	}
	for c := range schema.Columns(written) {
		for id := c.ID; r[id] > id; id = r[id] {
			// A table that was created with another's properties may have both fields.
			_, both := written.FindFieldByID(r[id])
			if now, found := schema.ColumnByID(read, r[id]); found && !both {
				return now.FullName()
			}
		}
	}
	return ""
}
