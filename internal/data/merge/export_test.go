package merge

// SetRunLengths lets a few rows be presorted as many would be.
func (m *Merger) SetRunLengths(least, usual int64) { m.leastRun, m.usualRun = least, usual }

// SetCheapSpill sets how many bytes spill before runs are compressed.
func (m *Merger) SetCheapSpill(bytes int64) { m.cheapSpill = bytes }
