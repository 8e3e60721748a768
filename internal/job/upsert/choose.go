package upsert

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// unchangedCell stands for a value that a record leaves as it is. It is a null whose size takes two bytes, so all but
// the chooser read it as null.
const unchangedCell = "\x80\x00"

func isUnchanged(cells []byte) bool { return bytes.HasPrefix(cells, []byte(unchangedCell)) }

// inherit adds a row's cells to dst, with those of an earlier row in place of the unchanged ones and at some places.
func inherit(dst, cells, earlier []byte, places []int) []byte {
	for i := 0; len(cells) > 0; i++ {
		_, rest := schema.CutKey(cells)
		_, earlierRest := schema.CutKey(earlier)
		if (isUnchanged(cells) || slices.Contains(places, i)) && len(earlier) > 0 {
			dst = append(dst, earlier[:len(earlier)-len(earlierRest)]...)
		} else {
			dst = append(dst, cells[:len(cells)-len(rest)]...)
		}
		cells, earlier = rest, earlierRest
	}
	return dst
}

// Lost counts the rows that got a null for an unchanged value, because no earlier version of them was found. Column and
// Key name the first.
type Lost struct {
	Rows        int64
	Column, Key string
	// Awaited is set if the first row's key has changed, and its old key's events may be still to come.
	Awaited bool
	// Unsure counts the rows that no longer wait for their old key's events, and may have older values than the source.
	Unsure int64
}

// Lost returns what the latest attempt could not keep.
func (u *Upsert) Lost() Lost {
	lost := u.lost
	if e := u.input.events; e != nil {
		lost.Unsure += e.abandoned + e.missed
	}
	return lost
}

// chooser is the engine that keeps one version: the last, or the first. The last takes the values that it leaves
// unchanged from those before it.
type chooser struct {
	*Upsert
	outcome

	// exists is set if the key has a row after the versions so far. place is empty unless that is a live row.
	exists       bool
	place, cells []byte
	// claim says which of the row's cells still have to come from its old key. keyHash is set only with a claim.
	claim   claim
	keyHash uint64
	spare   []byte
}

func (c *chooser) add(v *version) (err error) {
	if v.kind != writes && c.leave != nil {
		if err := c.leave(v, c); err != nil || v.kind == probes {
			return err
		}
	}
	c.exists = c.exists && !c.awaitsTruncate(v)
	stands := c.exists && c.Engine == props.FirstRow
	loser := c.place
	if stands {
		loser = v.place
	}
	if len(loser) > 0 {
		err = c.mark(loser)
	}
	switch {
	case stands:
		return err
	case v.kind == removes:
	case c.exists && c.input.unchanged != nil:
		c.cells, c.spare = inherit(c.spare[:0], v.cells, c.cells, nil), c.cells
	default:
		c.cells = append(c.cells[:0], v.cells...)
	}
	if e := c.input.events; e != nil && v.kind == writes {
		earlier := &c.claim
		if !c.exists {
			earlier = nil
		}
		if c.claim = e.claimOf(v, earlier); c.claim.move != 0 {
			c.keyHash = maphash.Bytes(seed, v.key)
		}
	}
	c.exists, c.place = v.kind == writes, append(c.place[:0], v.place...)
	return err
}

// awaitsTruncate reports whether a version is the create of a key change while the key still has an older row here. The
// source had no such row, so a truncate from another partition is still to come for it, and the create must not inherit
// its values. A create that is only delivered again has the row's own position, and may inherit.
func (c *chooser) awaitsTruncate(v *version) bool {
	e := c.input.events
	if e == nil || e.positions < 0 || v.place != nil || v.kind != writes || e.claimOf(v, nil).move == 0 {
		return false
	}
	return e.predates(c.cells, v.at.LSN)
}

// predates reports whether a row's cells show that it was written before an LSN.
func (e *events) predates(cells []byte, lsn int64) bool {
	var own schema.Value
	for range e.positions + 1 {
		own, cells = schema.CutKey(cells)
	}
	return own != nil && schema.AsLong(own) < lsn
}

func (c *chooser) end() (cells []byte, stays bool, err error) {
	if c.exists && !c.tracing {
		cells, err = c.finish()
	}
	stays = len(c.place) > 0
	c.exists, c.place = false, c.place[:0]
	return cells, stays, err
}

// finish returns the cells of the key's new row, or nil if a live row stays.
func (c *chooser) finish() (cells []byte, err error) {
	changed, err := c.complete()
	if err == nil && changed && len(c.place) > 0 {
		err, c.place = c.mark(c.place), c.place[:0]
	}
	if len(c.place) == 0 {
		if cells = c.cells; err == nil && c.input.unchanged != nil {
			err = c.checkLost()
		}
	}
	if c.claim.forgotten {
		c.lost.Unsure++
	}
	if c.claim.move != 0 {
		c.noteDebt()
	}
	return cells, err
}

// complete takes the claimed values from the row's earlier keys, latest first, and reports whether that changed any. It
// leaves the claim to the first key whose delete is still to come.
func (c *chooser) complete() (changed bool, err error) {
	var scratch []byte
	next := c.claim
	c.claim = claim{}
	for steps := 0; next.move != 0 && steps <= len(c.input.events.moves); steps++ {
		m := c.input.events.moves[next.move]
		var earlier []byte
		if m != nil {
			if earlier, err = m.cells.Bytes(&scratch); err != nil {
				return false, err
			}
		}
		if c.claim.move == 0 && next.move > 0 && (m == nil || !m.ended) {
			// No commit can have had the delete if the old key still has a row from before it.
			next.forgotten = next.forgotten && (len(earlier) == 0 || !c.input.events.predates(earlier, next.move))
			if c.claim = next; next.forgotten && !c.AcceptLoss {
				return false, errForgotten(next.move)
			}
		}
		if m == nil {
			break
		}
		c.cells, c.spare = inherit(c.spare[:0], c.cells, earlier, next.places), c.cells
		changed, next = changed || !bytes.Equal(c.cells, c.spare), m.claim.within(next.places)
	}
	return changed, nil
}

// checkLost notes a row that still has an unchanged cell, and refuses it if the column cannot be null.
func (c *chooser) checkLost() error {
	counted := false
	for i, cells := 0, c.cells; len(cells) > 0; i++ {
		switch f := &c.fields[i]; {
		case !isUnchanged(cells):
		case f.Required:
			return errs.Invalid("the table requires a value in column %s, but the record with the key %s gives none, and has no earlier row to keep one from",
				syntax.Quote(f.Name), c.describeRow(c.cells))
		case i != c.sequence && !counted:
			if counted, c.lost.Rows = true, c.lost.Rows+1; c.lost.Rows == 1 {
				c.lost.Column, c.lost.Key, c.lost.Awaited = f.Name, c.describeRow(c.cells), c.claim.move != 0
			}
		}
		_, cells = schema.CutKey(cells)
	}
	return nil
}
