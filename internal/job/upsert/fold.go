package upsert

import (
	"bytes"
	"cmp"
	"context"

	"github.com/nilas-io/nilas/internal/schema"
)

// Counts say what became of the input's keys. They add up to the number of distinct ones.
type Counts struct {
	Inserted, Updated, Deleted int64
	// Unchanged keys had a live row that won over their records, or neither had a row nor got one.
	Unchanged int64
}

// outcome is where a fold puts what it decides.
type outcome struct {
	// write takes a new row, and the row id that it inherits, if any.
	write func(cells []byte, rowID schema.Value) error
	// mark takes the place of a live row that has to go.
	mark func(place []byte) error
	// leave, if set, is shown each change event that removes or probes, and the chooser as the event finds it.
	leave func(v *version, row *chooser) error
	// tracing is set for a fold that is only for leave. It takes the probes too, and completes no row.
	tracing bool
}

// engine folds the versions of one key after another, oldest first. It marks every live row that does not stay.
type engine interface {
	add(v *version) error
	// end returns the cells of the key's new row, or nil and whether a live row stays.
	end() (cells []byte, stays bool, err error)
}

// fold merges the records with the live rows. Each is seen once, so a key may have any number of either.
func (u *Upsert) fold(ctx context.Context, out outcome) (counts Counts, err error) {
	records, rows := (&versions{events: u.input.events, probing: out.tracing}).open(ctx, u.input.records), u.live.versions(ctx)
	defer records.stop()
	defer rows.stop()
	var e engine = &chooser{Upsert: u, outcome: out}
	if u.combines() {
		if e, err = newCombiner(&u.rules, out.mark); err != nil {
			return counts, err
		}
	}
	if u.input.events != nil && u.sequence >= 0 {
		e = &placer{engine: e}
	}
	var key, rowID []byte
	for done := int64(0); records.more; {
		key, rowID = append(key[:0], records.key...), rowID[:0]
		for rows.more && bytes.Compare(rows.key, key) < 0 {
			rows.next()
		}
		existed, named := false, false
		for {
			from := records
			isRecord, isRow := records.has(key), rows.has(key)
			if isRow && (!isRecord || bytes.Compare(rows.sequence, records.sequence) <= 0) {
				from, existed, rowID = rows, true, append(rowID[:0], rows.rowID...)
			} else if !isRecord {
				break
			} else if done++; done%(1<<16) == 0 {
				u.Progress("merging", records.size, u.input.size)
			}
			if from.kind != visits {
				named = named || from == records
				if err := e.add(&from.version); err != nil {
					return counts, err
				}
			}
			from.next()
		}
		if err := cmp.Or(records.err, rows.err); err != nil {
			return counts, err
		}
		cells, stays, err := e.end()
		if err == nil && cells != nil {
			err = out.write(cells, orNull(rowID))
		}
		if err != nil {
			return counts, err
		}
		if named || cells != nil {
			counts.add(existed, cells != nil, stays)
		}
	}
	return counts, records.err
}

func orNull(v []byte) schema.Value {
	if len(v) == 0 {
		return nil
	}
	return v
}

func (c *Counts) add(existed, written, stays bool) {
	switch {
	case written && existed:
		c.Updated++
	case written:
		c.Inserted++
	case existed && !stays:
		c.Deleted++
	default:
		c.Unchanged++
	}
}

// placer wraps an engine, for the read events of Debezium's snapshots that have no value in the sequence field. Such a
// read sorts first, but belongs after all versions of its key that arrived before it. The placer holds it back until
// then. It may add the read more than once, which does no harm in the engines that accept such reads.
type placer struct {
	engine
	read version
	// held is set if the key has such a read, and due while that is later than the last version which was added.
	held, due bool
}

func (p *placer) add(v *version) error {
	switch isRecord := v.place == nil; {
	case isRecord && v.sequence[0] == 0:
		p.read, p.held, p.due = version{cells: append(p.read.cells[:0], v.cells...), arrival: v.arrival}, true, true
		return nil
	case isRecord && v.arrival > p.read.arrival:
		if err := p.release(); err != nil {
			return err
		}
	default:
		p.due = p.held
	}
	return p.engine.add(v)
}

func (p *placer) release() error {
	if !p.due {
		return nil
	}
	p.due = false
	return p.engine.add(&p.read)
}

func (p *placer) end() (cells []byte, stays bool, _ error) {
	if err := p.release(); err != nil {
		return nil, false, err
	}
	p.held = false
	return p.engine.end()
}
