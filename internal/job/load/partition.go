package load

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
)

// unbroken is how many offsets without a gap show that a stream has no gaps.
const unbroken = 100

// position is how far a job has come in each partition of a stream that it has met.
type position map[string]progress

// progress is how far a job has come in one partition. An offset counts only if its flag is set.
type progress struct {
	// last is the offset of the latest row that was no replay. Later ones must be higher.
	last    int64
	hasLast bool
	// passed is the highest offset that was skipped or committed. If the table has less, rows would be missed.
	passed    int64
	hasPassed bool
	// unsaved is set until a commit has stored last and next. Rows that change nothing get no commit.
	unsaved bool
	next    checkpoint.Mark
	// restarted is set, until a commit, if the partition's stored offset belongs to another stream.
	restarted bool
}

// partition is the state of one partition in an attempt.
type partition struct {
	progress
	name string
	// met is false until the job has judged the partition's first record.
	met bool
	// stored is the table's offset, and mark what else the table knows. mark may be nil.
	stored   int64
	isStored bool
	mark     *checkpoint.Mark
	// lastRow is the row of the current batch that has the offset last, or -1.
	lastRow int
}

// record is a row of a batch, and its offset.
type record struct {
	batch  arrow.RecordBatch
	row    int
	offset int64
}

// admit reports whether the table has a record already. It refuses one that the stored offset would misjudge.
func (s *sieve) admit(p *partition, r record) (replayed bool, _ error) {
	if !p.met && p.isStored {
		if err := s.meet(p, r); err != nil {
			return false, err
		}
	}
	switch p.met = true; {
	case p.hasLast && r.offset == p.last && !s.moved:
		return false, errs.Invalid("the offset %d%s comes twice: every row needs an offset of its own, "+
			"or a replay could not tell which of them the table has%s", r.offset, s.inPartition(p.name), s.partitionHint())
	case p.hasLast && r.offset < p.last:
		return false, errs.Invalid("the offsets%s go backwards, from %d to %d: they must rise from the first new row on%s",
			s.inPartition(p.name), p.last, r.offset, s.partitionHint())
	case p.isStored && !p.restarted && r.offset <= p.stored:
		if !s.moved { // The two rows of a changed key are one event.
			s.skipped++
		}
		if !p.hasPassed || r.offset > p.passed {
			p.passed, p.hasPassed = r.offset, true
		}
		return true, s.checkReplay(p, r)
	}
	s.advance(p, r)
	return false, nil
}

// meet judges where the input starts in a partition that the table has.
func (s *sieve) meet(p *partition, r record) error {
	m := p.mark
	if s.job.NewStream {
		// A command that is run again still has NewStream set. It must resume the stream that it began, and not start
		// another.
		switch same, known := s.compare(p, r); {
		case same:
		case known || m == nil || !m.Declared || r.offset < m.First.Offset:
			p.restarted = true
		case r.offset <= p.stored:
			return errs.Invalid("the input starts at offset %d%s, and may be a new stream or the one that {WriteOptions.NewStream} began earlier in %s: "+
				"to resume that one, leave the option out; otherwise start the input at or before offset %d",
				r.offset, s.inPartition(p.name), s.job.Name, m.First.Offset)
		}
		return nil
	}
	// Bad records at the start of the input are rejected before they get here, so a gap of up to that many offsets is
	// excused.
	var excused int64
	if s.job.Rejects.Path != "" {
		excused = s.job.Rejects.Max
	}
	if m == nil || m.Gaps || p.stored-m.First.Offset+1 < unbroken || r.offset-p.stored-1 <= excused || s.job.TrustOffsets {
		return nil
	}
	return errs.Invalid("table %s has every offset%s from %d to %d, and the input goes on at %d, so records seem to be missing: "+
		"start it at or before offset %[4]d, or, if there are no records in between, add {WriteOptions.UnsafeTrustOffsets}",
		s.job.Name, s.inPartition(p.name), m.First.Offset, p.stored, r.offset)
}

// compare reports whether a record is the one that the table got at its offset, and whether that can be told.
func (s *sieve) compare(p *partition, r record) (same, known bool) {
	if p.mark != nil && r.offset <= p.stored {
		for _, w := range [...]*checkpoint.Witness{&p.mark.First, &p.mark.Last} {
			if w.Offset == r.offset && !known {
				same, known = s.fingerprinter.compare(w.Print, r.batch, r.row)
			}
		}
	}
	return same, known
}

// checkReplay refuses to skip a record that the table may not have.
func (s *sieve) checkReplay(p *partition, r record) error {
	if s.job.TrustOffsets {
		return nil
	}
	ways := errs.Spell("If its topic was created anew, add {WriteOptions.NewStream}. If it is a second topic, name a column that tells them apart in {WriteOptions.OffsetBy}")
	if same, known := s.compare(p, r); known && !same {
		return errs.Invalid("the record at offset %d%s is not the one that table %s got there, so the input is no replay and skipping would lose it. "+
			ways+". If the same records have only changed, add {WriteOptions.UnsafeTrustOffsets}", r.offset, s.inPartition(p.name), s.job.Name)
	}
	if m := p.mark; m != nil && !m.Partial && r.offset < m.First.Offset {
		return errs.Invalid("table %s got the offsets%s from %d on, so the record at offset %d is no replay and skipping would lose it. "+
			ways+". To do without the earlier records, start the input at %[3]d or add {WriteOptions.UnsafeTrustOffsets}",
			s.job.Name, s.inPartition(p.name), m.First.Offset, r.offset)
	}
	return s.state.Proven(s.job.Table)
}

// advance notes a record that is new to the table.
func (s *sieve) advance(p *partition, r record) {
	before, follows := p.last, p.unsaved
	if !p.unsaved {
		before, follows = p.stored, p.mark != nil && !p.restarted
		if follows {
			p.next = *p.mark
		} else {
			first := checkpoint.Witness{Offset: r.offset, Print: s.fingerprinter.take(r.batch, r.row)}
			p.next = checkpoint.Mark{First: first, Partial: p.isStored && !p.restarted}
		}
		p.next.Declared = p.next.Declared || s.job.NewStream
	}
	p.next.Gaps = p.next.Gaps || follows && r.offset-before > 1
	p.last, p.hasLast, p.unsaved, p.lastRow = r.offset, true, true, r.row
}

func (s *sieve) inPartition(name string) string {
	if len(s.job.Offsets.By) == 0 {
		return ""
	}
	return fmt.Sprintf(" of %s %.60s", strings.Join(s.job.Offsets.By, "/"), name)
}

func (s *sieve) partitionHint() string {
	if len(s.by) > 0 {
		return ""
	}
	return errs.Spell("; if the stream has partitions, name their column with {WriteOptions.OffsetBy}")
}
