package merge

// SetRunLengths lets a few rows be presorted as many would be.
func (m *Merger) SetRunLengths(least, usual int64) { m.leastRun, m.usualRun = least, usual }
