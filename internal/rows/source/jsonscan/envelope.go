package jsonscan

import "bytes"

// Kafka Connect puts the whole schema in every record, as {"schema":…,"payload":…}, and kcat puts that in a string. Most of
// such an input is the same few texts, so a scanner of Envelopes remembers them, and compares instead of scanning.

// repeat is a text that was found valid. If it is the start of a string, value is what it stands for.
type repeat struct{ text, value []byte }

// repeats has the latest few, for the keys and values of several versions or tables.
type repeats struct {
	all  [4]repeat
	next int
}

// longestRepeat bounds a scanner's memory.
const longestRepeat = 256 << 10

// find returns the one that text starts with, or nil.
func (r *repeats) find(text []byte) *repeat {
	for i := range r.all {
		if known := &r.all[i]; len(known.text) > 0 && bytes.HasPrefix(text, known.text) {
			return known
		}
	}
	return nil
}

func (r *repeats) add(text, value []byte) {
	if len(text) <= longestRepeat {
		to := &r.all[r.next%len(r.all)]
		to.text, to.value, r.next = append(to.text[:0], text...), append(to.value[:0], value...), r.next+1
	}
}

// Member is Value for the member of an object whose name Key has just returned.
func (s *Scanner) Member(name []byte) []byte {
	if !s.Envelopes {
		return s.Value()
	}
	next := s.Peek()
	start := s.Pos
	switch {
	case next == '{' && string(name) == "schema":
		if known := s.repeats().find(s.Buf[start:]); known != nil {
			s.Pos += len(known.text)
		} else if text := s.Value(); s.Err == nil {
			s.known.add(text, nil)
		}
	case next == '"' && (string(name) == "payload" || string(name) == "key"):
		if known := s.repeats().find(s.Buf[start:]); known != nil {
			s.Pos += len(known.text) - 1
			s.skipString()
		} else {
			s.learnString()
		}
	default:
		s.Value()
	}
	return s.Buf[start:s.Pos]
}

func (s *Scanner) repeats() *repeats {
	if s.known == nil {
		s.known = &repeats{}
	}
	return s.known
}

// AppendQuoted is String for a string that may hold an envelope. It adds the value to dst.
func (s *Scanner) AppendQuoted(dst []byte) []byte {
	known := s.repeats().find(s.Buf[s.Pos:])
	if known == nil {
		return append(dst, s.learnString()...)
	}
	s.Pos += len(known.text) - 1
	return append(append(dst, known.value...), s.String()...)
}

// learnString is String, and remembers what comes before the payload of an envelope.
func (s *Scanner) learnString() []byte {
	const mark = `"payload\":`
	start := s.Pos
	value := s.String()
	if end := bytes.Index(s.Buf[start:s.Pos], []byte(mark)) + len(mark); s.Err == nil && end >= len(mark) {
		head := Scanner{Buf: append(bytes.Clone(s.Buf[start:start+end]), '"')}
		s.known.add(s.Buf[start:start+end], head.String())
	}
	return value
}
