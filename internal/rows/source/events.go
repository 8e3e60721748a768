package source

import (
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
)

// HasEvents reports whether the records are change events, and not rows.
func (s *Source) HasEvents() bool { return s.formats.events != nil }

// ApplyTo names the table that the change events are for. It must be called before Read, and affects Infer too.
func (s *Source) ApplyTo(t debezium.Table) {
	if s.applied = true; s.HasEvents() {
		s.formats.events.Table = t
	}
}

func (s *Source) checkEvents() error {
	if s.HasEvents() && !s.applied {
		return errs.Invalid("{InputOptions.Format} %s is a log of changes, which only upsert can apply", debeziumFormat)
	}
	return nil
}
