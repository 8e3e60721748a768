package alter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
)

func (p *plan) changeProperties() error {
	if err := cmp.Or(props.Validate(p.Set), props.ValidateColumns(p.Set, p.schema)); err != nil {
		return err
	}
	old := p.table.Metadata.Properties()
	next := p.followColumns(old)
	for _, key := range p.Unset {
		if _, both := p.Set[key]; both {
			return errs.Invalid("table property %s is both set and unset", key)
		}
		if _, had := old[key]; !had {
			p.warnings = append(p.warnings, fmt.Sprintf("table %s has no property %s", p.table.Name, key))
		}
		delete(next, key)
	}
	maps.Copy(next, p.Set)
	p.recordRetypes(next)
	if err := cmp.Or(p.changeClustering(next), p.extendMapping(next)); err != nil {
		return err
	}
	if _, err := props.ForKeyed(next, p.schema); err != nil {
		// A fault that the properties had before must not block another change.
		if _, before := props.ForKeyed(old, p.table.Schema()); before == nil {
			return fmt.Errorf("%w; change or unset the property in the same command", err)
		}
	}
	if _, err := props.ForWrite(next); err != nil {
		// Another engine may be able to honour what Nilas cannot, and a fault that was there must not block its repair.
		if _, before := props.ForWrite(old); before == nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		p.warnings = append(p.warnings, "Nilas cannot write to this table: "+err.Error())
	}
	p.warnings = append(p.warnings, props.Warnings(next)...)

	set, unset := iceberg.Properties{}, []string(nil)
	for _, key := range slices.Sorted(maps.Keys(old)) {
		if _, kept := next[key]; !kept {
			unset = append(unset, key)
			p.noteProperty("unset", key, "")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(next)) {
		if was, had := old[key]; !had || was != next[key] {
			set[key] = next[key]
			p.noteProperty("set", key, next[key])
		}
	}
	if len(unset) > 0 {
		p.updates = append(p.updates, metadata.RemoveProperties{Keys: unset})
	}
	if len(set) > 0 {
		p.updates = append(p.updates, metadata.SetProperties{Updates: set})
	}
	return nil
}

// noteProperty notes a changed property. It shows no value but the cluster columns, since a property can hold a secret.
func (p *plan) noteProperty(verb, key, value string) {
	if key == props.ClusterByKey {
		p.noteSetting("clustering", value)
	} else if key != props.RetypedKey || len(p.retypes) == 0 {
		p.note("%s %s", verb, key)
	}
}

// followColumns returns the properties with those about a column renamed or dropped as the column is.
func (p *plan) followColumns(old iceberg.Properties) iceberg.Properties {
	next, moved := iceberg.Properties{}, iceberg.Properties{}
	maps.Copy(next, old)
	before := p.table.Schema()
	for key, value := range old {
		for _, prefix := range props.ColumnPrefixes() {
			name, ok := strings.CutPrefix(key, prefix)
			if !ok {
				continue
			}
			if was, found := before.FindFieldByName(name); found {
				delete(next, key)
				oldName, _ := before.FindColumnName(was.ID)
				if newName, kept := p.stored.FindColumnName(was.ID); newName == oldName {
					moved[key] = value
				} else if kept {
					moved[prefix+newName] = value
				}
			}
		}
	}
	if was, found := before.FindFieldByName(old[props.SequenceFieldKey]); found {
		if name, kept := p.stored.FindColumnName(was.ID); kept {
			moved[props.SequenceFieldKey] = name
		}
	}
	maps.Copy(next, moved)
	return next
}

// extendMapping lets files without field ids that are adopted from now on use the new names.
func (p *plan) extendMapping(next iceberg.Properties) error {
	if p.schema.Equals(p.table.Schema()) {
		return nil
	}
	extended, err := props.ExtendedMapping(next, p.table.Schema(), p.schema)
	maps.Copy(next, extended)
	return err
}
