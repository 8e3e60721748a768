package merge

import "math"

// SetRunLengths lets a few rows be presorted as many would be.
func (m *Merger) SetRunLengths(least, usual int64) {
	m.leastRun, m.usualRun, m.expansion = least, usual, math.MaxInt64
}

// SetCheapSpill sets how many bytes spill before runs are compressed.
func (m *Merger) SetCheapSpill(bytes int64) { m.cheapSpill = bytes }
