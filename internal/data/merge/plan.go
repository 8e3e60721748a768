package merge

import (
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
)

// step is a range of the output's rows: a stretch that all come from one input, or rows that interleave.
type step struct {
	from, to int64
	// input is mixed if the order names the input of each row.
	input int
}

const mixed = -1

// section is some rows of the output whose columns are gathered one after another: all rows, or those of one row group.
type section struct {
	steps []step
	// parts are in the order of their first rows.
	parts []*part
}

// part is the rows that a section takes from one input.
type part struct {
	read.Part
	input int
	// first and last are the rows of the output that the part's first and last become.
	first, last int64
}

// endToEnd returns the steps that take one input after another.
func endToEnd(inputs []*input) (steps []step) {
	var row int64
	for i, in := range inputs {
		steps, row = append(steps, step{row, row + in.rows, i}), row+in.rows
	}
	return steps
}

// plan divides steps into sections with the given numbers of rows. final has the entries of the mixed steps.
func plan(steps []step, final *order, inputs int, rows []int64) ([]*section, error) {
	var (
		sections []*section
		row      int64
	)
	latest := make([]*part, inputs)
	for _, n := range rows {
		s, start, end := new(section), row, row+n
		partOf := func(input int, row int64) *part {
			p := latest[input]
			if p == nil || p.first < start {
				next := &part{input: input, first: row}
				if p != nil {
					next.From, next.To = p.To, p.To
				}
				p, latest[input], s.parts = next, next, append(s.parts, next)
			}
			return p
		}
		for row < end {
			if steps[0].to == row {
				steps = steps[1:]
			}
			next := step{row, min(steps[0].to, end), steps[0].input}
			if s.steps = append(s.steps, next); next.input != mixed {
				p := partOf(next.input, row)
				together := read.Rows{From: p.To, To: p.To + next.to - row}
				p.To, p.Together, p.last, row = together.To, append(p.Together, together), next.to-1, next.to
				continue
			}
			err := final.within(next.from, next.to, func(entries []uint16) error {
				for i, e := range entries {
					p := latest[e&write.InputMask]
					if p == nil || p.first < start {
						p = partOf(int(e&write.InputMask), row+int64(i))
					}
					p.To, p.last = p.To+1, row+int64(i)
				}
				row += int64(len(entries))
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
		sections = append(sections, s)
	}
	return sections, nil
}

// lanes deals the parts out into lanes. The parts of a lane follow one another in the output without overlap, so one
// feed can read them all. It makes as many lanes as that takes, but at least spare if there are enough parts, since a
// lane that waits for its turn can read ahead.
func (s *section) lanes(spare int) (lanes [][]*part) {
	next := 0
	for _, p := range s.parts {
		free := -1
		for i := 0; i < len(lanes) && len(lanes) >= spare && free < 0; i++ {
			if lane := lanes[(next+i)%len(lanes)]; lane[len(lane)-1].last < p.first {
				free = (next + i) % len(lanes)
			}
		}
		if free < 0 {
			free, lanes = len(lanes), append(lanes, nil)
		}
		lanes[free], next = append(lanes[free], p), free+1
	}
	return lanes
}
