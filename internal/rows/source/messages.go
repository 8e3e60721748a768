package source

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/rows/source/csv"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/json"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Messages is what a segment of an Inbox has beside its rows.
type Messages struct {
	message.Layout
	// Reached has, for every partition that the inbox has met, the last offset that this segment and the earlier ones
	// cover. That is -1 at the start of a partition.
	Reached map[message.Partition]int64
	// Deletes says what becomes of tombstones, unless the messages are change events.
	Deletes message.Deletes

	inbox   *Inbox
	segment *Source
	stash   *budget.Stash
}

// Messages returns nil unless the source is a segment of an Inbox.
func (s *Source) Messages() *Messages { return s.messages }

// FollowAliases makes a segment of Avro records fill a table's columns, which may be nil, from fields that were renamed.
func (m *Messages) FollowAliases(table *iceberg.Schema) {
	if s := m.inbox.source; s.config.Registry != nil && !s.HasEvents() {
		m.segment.renaming = s.config.Registry.WithAliases(s.renaming, fieldsOf(table))
	}
}

func (m *Messages) close(shape *infer.Shape) {
	// Each segment's shape includes the earlier ones. If the keys of messages are data, such as ids, the shapes would
	// grow to the limit of columns, so a large one is not passed on.
	if m.stash.Close(); shape != nil && len(shape.Fields) <= format.MaxColumns/2 {
		m.inbox.earlier.Store(shape)
	}
}

func (s *Source) csvFormat() (f *csv.Format, chosen bool) {
	if s.formats.chosen != nil {
		f, chosen = s.formats.chosen.Format.(*csv.Format)
	}
	return f, chosen
}

// decoder returns what makes the rows of one block of a segment's messages.
func (s *Source) decoder() message.Decoder {
	d, registry := s.textDecoder(), s.config.Registry
	switch _, isCSV := s.csvFormat(); {
	case registry == nil || isCSV:
		return d
	case s.HasEvents():
		return registry.Events(s.buffers.Limit).Into(d)
	}
	return registry.Rows(d, s.renaming, s.buffers.Limit, len(s.messages.Deletes.Checks) > 0)
}

func (s *Source) textDecoder() message.Decoder {
	if s.HasEvents() {
		return message.Events(s.formats.chosen.Format.(json.Format).Messages())
	}
	return message.Rows(func() message.Values {
		f, isCSV := s.csvFormat()
		if !isCSV {
			return &json.Objects{Renaming: s.renaming}
		}
		values := &csv.Values{Choices: f.Choices, Renaming: s.renaming}
		if s.config.SkipRows != nil {
			values.SkipRows = *s.config.SkipRows
		}
		return values
	}, s.renaming, s.messages.Deletes)
}

// positional returns the fields that rows without a header fill, in order.
func (s *Source) positional(fields []iceberg.NestedField) []iceberg.NestedField {
	if s.messages == nil {
		return fields
	}
	return slices.DeleteFunc(slices.Clone(fields), func(f iceberg.NestedField) bool {
		return message.IsColumn(f.Name) || f.Name == message.OpColumn
	})
}
