package debezium

import "sync"

// maxSchemas bounds a schemaCache. A stream has two for each version of its table.
const maxSchemas = 16

// schemaCache holds parsed schemas by their text. The copies of a decoder share it, and change none of them.
type schemaCache struct {
	sync.RWMutex
	byText map[string]*connectType
}

// schema returns the type of the decoder's event or key, with the source table's columns renamed. It is nil for a message
// without one.
func (d *Decoder) schema(m *message) (*connectType, error) {
	if m.schema == nil {
		return nil, nil
	}
	c := d.schemas
	c.RLock()
	t := c.byText[string(m.schema)]
	if c.RUnlock(); t != nil {
		return t, nil
	}
	t, err := parseType(m.schema)
	if err != nil {
		return nil, err
	}
	if m == &d.key {
		d.renameType(t)
	} else {
		d.renameType(t.field([]byte("after")))
	}
	c.Lock()
	defer c.Unlock()
	if c.byText == nil || len(c.byText) >= maxSchemas {
		c.byText = map[string]*connectType{}
	}
	c.byText[string(m.schema)] = t
	return t, nil
}
