package checkpoint

// Mark is what a table knows of one partition of a stream beside its highest offset. It tells a replay of the
// partition from other records that have the same offsets.
//
// A mark stays true when commits are rolled back, so only the property has it, and not each snapshot's summary.
type Mark struct {
	// First and Last are the first and the last record that the table got. A partition of Kafka has only Last.
	First Witness `json:"first,omitzero"`
	Last  Witness `json:"last"`
	// Partial is set if the table had records of the partition before it had a mark, so First is not the first.
	Partial bool `json:"partial,omitempty"`
	// Gaps is set once an offset has been left out.
	Gaps bool `json:"gaps,omitempty"`
	// Declared is set once a load that was declared a new stream has written to the partition.
	Declared bool `json:"declared,omitempty"`
}

// Witness is the fingerprint of the record at an offset.
type Witness struct {
	Offset int64  `json:"offset"`
	Print  string `json:"print"`
}

// Marks returns the marks of a stream, by partition. A partition has no mark if its offsets were stored without one.
func (s *State) Marks(stream Stream) map[string]Mark {
	if i := s.find(stream); i >= 0 {
		return s.Streams[i].Marks
	}
	return nil
}

// mark stores the mark of a partition that has an offset, or with nil removes it.
func (s *State) mark(stream Stream, partition string, m *Mark) {
	i := s.find(stream)
	if i < 0 {
		return
	}
	o := &s.Streams[i]
	if _, stored := o.Highest[partition]; m == nil || !stored {
		delete(o.Marks, partition)
		return
	}
	if o.Marks == nil {
		o.Marks = map[string]Mark{}
	}
	o.Marks[partition] = *m
}
