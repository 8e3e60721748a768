package upsert

import (
	"bytes"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// unchangedCell stands for a value that a record leaves as it is. It is a null whose size takes two bytes, so all but
// the chooser read it as null.
const unchangedCell = "\x80\x00"

func isUnchanged(cells []byte) bool { return bytes.HasPrefix(cells, []byte(unchangedCell)) }

// inherit adds a row's cells to dst, with those of an earlier row in place of the unchanged ones.
func inherit(dst, cells, earlier []byte) []byte {
	for len(cells) > 0 {
		_, rest := schema.CutKey(cells)
		_, earlierRest := schema.CutKey(earlier)
		if isUnchanged(cells) && len(earlier) > 0 {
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
}

// Lost returns what the latest attempt could not keep.
func (u *Upsert) Lost() Lost { return u.lost }

// chooser is the engine that keeps one version: the last, or the first. The last takes the values that it leaves
// unchanged from those before it.
type chooser struct {
	*Upsert
	outcome

	// exists is set if the key has a row after the versions so far. place is empty unless that is a live row.
	exists       bool
	place, cells []byte
	// origin is the key change that made the row, if the row's unchanged values are to come from the old key.
	origin *move
	spare  []byte
}

func (c *chooser) add(v *version) (err error) {
	if v.kind != writes && c.leave != nil {
		if err := c.leave(v, c); err != nil || v.kind == probes {
			return err
		}
	}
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
		c.cells, c.spare = inherit(c.spare[:0], v.cells, c.cells), c.cells
	default:
		c.cells, c.origin = append(c.cells[:0], v.cells...), c.input.events.moveOf(v)
	}
	c.exists, c.place = v.kind == writes, append(c.place[:0], v.place...)
	return err
}

func (c *chooser) end() (cells []byte, stays bool, err error) {
	if stays = len(c.place) > 0; c.exists && !stays && !c.tracing {
		if c.input.unchanged != nil {
			if err = c.complete(); err == nil {
				err = c.checkLost()
			}
		}
		cells = c.cells
	}
	c.exists, c.place = false, c.place[:0]
	return cells, stays, err
}

// complete takes unchanged values from the row's earlier keys, latest first.
func (c *chooser) complete() error {
	var scratch []byte
	for steps := 0; c.origin != nil && steps < len(c.input.events.moves); steps++ {
		earlier, err := c.origin.cells.Bytes(&scratch)
		if err != nil {
			return err
		}
		c.cells, c.spare, c.origin = inherit(c.spare[:0], c.cells, earlier), c.cells, c.origin.origin
	}
	return nil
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
				c.lost.Column, c.lost.Key = f.Name, c.describeRow(c.cells)
			}
		}
		_, cells = schema.CutKey(cells)
	}
	return nil
}
