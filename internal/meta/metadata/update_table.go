package metadata

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// These updates change a table's definition.
type (
	// AssignUUID gives a new table its identity.
	AssignUUID struct {
		UUID uuid.UUID `json:"uuid"`
	}
	// UpgradeFormat raises the format version.
	UpgradeFormat struct {
		Version int `json:"format-version"`
	}
	// SetLocation says where new files go.
	SetLocation struct {
		Location string `json:"location"`
	}
	// SetProperties adds or replaces properties.
	SetProperties struct {
		Updates iceberg.Properties `json:"updates"`
	}
	// RemoveProperties removes those of the properties that the table has.
	RemoveProperties struct {
		Keys []string `json:"removals"`
	}
	// AddSchema adds a schema under the next free id, unless the table has an equal one.
	AddSchema struct {
		Schema *iceberg.Schema `json:"schema"`
	}
	// SetCurrentSchema chooses the schema for new rows.
	SetCurrentSchema struct {
		ID int `json:"schema-id"`
	}
	// AddSpec adds a partition spec for the current schema under the next free id, unless the table has an equal one.
	AddSpec struct {
		Spec iceberg.PartitionSpec `json:"spec"`
	}
	// SetDefaultSpec chooses the partition spec for new files.
	SetDefaultSpec struct {
		ID int `json:"spec-id"`
	}
	// AddSortOrder adds a sort order for the current schema under the next free id, unless the table has an equal one.
	AddSortOrder struct {
		Order schema.SortOrder `json:"sort-order"`
	}
	// SetDefaultSortOrder chooses the sort order for new files.
	SetDefaultSortOrder struct {
		ID int `json:"sort-order-id"`
	}
)

func (AssignUUID) Action() string          { return "assign-uuid" }
func (UpgradeFormat) Action() string       { return "upgrade-format-version" }
func (SetLocation) Action() string         { return "set-location" }
func (SetProperties) Action() string       { return "set-properties" }
func (RemoveProperties) Action() string    { return "remove-properties" }
func (AddSchema) Action() string           { return "add-schema" }
func (SetCurrentSchema) Action() string    { return "set-current-schema" }
func (AddSpec) Action() string             { return "add-spec" }
func (SetDefaultSpec) Action() string      { return "set-default-spec" }
func (AddSortOrder) Action() string        { return "add-sort-order" }
func (SetDefaultSortOrder) Action() string { return "set-default-sort-order" }

func (u AssignUUID) apply(b *builder) error {
	b.uuid = u.UUID
	return nil
}

func (u UpgradeFormat) apply(b *builder) error {
	if u.Version < b.version {
		return fmt.Errorf("the format version cannot go down from %d to %d", b.version, u.Version)
	}
	if b.version = u.Version; b.version > 1 && b.uuid == uuid.Nil {
		b.uuid = uuid.New()
	}
	return nil
}

func (u SetLocation) apply(b *builder) error {
	b.location = u.Location
	return nil
}

// VersionKey is the property by which a new table is given its format version. It is not stored.
const VersionKey = "format-version"

func (u SetProperties) apply(b *builder) error {
	for _, key := range props.Reserved {
		if _, ok := u.Updates[key]; ok {
			return fmt.Errorf("the property %s is reserved and cannot be set", key)
		}
	}
	maps.Copy(b.properties, u.Updates)
	return nil
}

func (u RemoveProperties) apply(b *builder) error {
	for _, key := range u.Keys {
		if slices.Contains(props.Reserved, key) {
			return fmt.Errorf("the property %s is reserved and cannot be removed", key)
		}
		delete(b.properties, key)
	}
	return nil
}

// idFor returns the id of the entry that equals a new value, or else the next free id from first on.
func idFor[T any](list []kept[T], idOf func(T) int, first int, equal func(T) bool) (id int, found bool) {
	id = first
	for value := range values(list) {
		if equal(value) {
			return idOf(value), true
		}
		id = max(id, idOf(value)+1)
	}
	return id, false
}

// choose points inUse at an entry of a list. An id of LastAdded stands for added.
func choose[T any](what string, list []kept[T], idOf func(T) int, inUse *int, id, added int) error {
	if id == LastAdded {
		id = added
	}
	*inUse = id
	return checkIDs(what, list, idOf, id)
}

func (u AddSchema) apply(b *builder) error {
	if err := checkSchema(u.Schema, b.version); err != nil {
		return err
	}
	id, found := idFor(b.schemas, schemaID, 0, u.Schema.Equals)
	sc := iceberg.NewSchemaWithIdentifiers(id, slices.Clone(u.Schema.IdentifierFieldIDs), u.Schema.Fields()...)
	b.amend(AddSchema{sc})
	if b.addedSchema = id; found {
		return nil
	}
	entry, err := keepSchema(sc, find(b.schemas, schemaID, b.schemaID))
	b.schemas, b.lastColumnID = append(b.schemas, entry), max(b.lastColumnID, sc.HighestFieldID())
	return err
}

func (u SetCurrentSchema) apply(b *builder) error {
	return choose("schema", b.schemas, schemaID, &b.schemaID, u.ID, b.addedSchema)
}

func (u AddSpec) apply(b *builder) error {
	if b.CurrentSchema() == nil {
		return errNoSchema
	}
	fields := schema.PartitionFields(u.Spec)
	id, found := idFor(b.specs, specID, 0, func(spec iceberg.PartitionSpec) bool {
		return slices.EqualFunc(schema.PartitionFields(spec), fields, iceberg.PartitionField.Equals)
	})
	spec, err := u.Spec.BindToSchema(b.CurrentSchema(), new(b.LastPartitionID()), &id)
	if err != nil {
		return err
	}
	b.amend(AddSpec{spec})
	if b.addedSpec = id; found {
		return nil
	}
	for i, f := range spec.Fields() {
		if b.version == 1 && f.FieldID != iceberg.PartitionDataIDStart+i {
			return fmt.Errorf("partition field %s: format version 1 needs field ids that count up from 1000", f.Name)
		}
	}
	entry, err := keep(spec)
	b.specs = append(b.specs, entry)
	b.lastPartitionID = b.LastPartitionID()
	return err
}

func (u SetDefaultSpec) apply(b *builder) error {
	return choose("partition spec", b.specs, specID, &b.specID, u.ID, b.addedSpec)
}

func (u AddSortOrder) apply(b *builder) error {
	if b.CurrentSchema() == nil {
		return errNoSchema
	}
	id, found := idFor(b.orders, orderID, 1, u.Order.SameKeys)
	if len(u.Order.Fields) == 0 {
		id = 0
	}
	order := schema.SortOrder{ID: id, Fields: slices.Clone(u.Order.Fields)}
	b.amend(AddSortOrder{order})
	b.addedOrder = id
	if err := checkOrder(order, b.CurrentSchema()); err != nil || found {
		return err
	}
	entry, err := keep(order)
	b.orders = append(b.orders, entry)
	return err
}

func (u SetDefaultSortOrder) apply(b *builder) error {
	return choose("sort order", b.orders, orderID, &b.orderID, u.ID, b.addedOrder)
}
