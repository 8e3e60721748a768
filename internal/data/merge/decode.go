package merge

import (
	"context"

	"github.com/nilas-io/nilas/internal/data/parquet"
)

// decodeShare, in hundredths, is for the file being decoded. Rows wait to be sorted in the rest.
const decodeShare = 25

// decode sorts the rows of the undecoded files into runs. If they are all there is (alone) and fit in
// memory, it writes the files instead.
func (j *job) decode(ctx context.Context, alone bool) (runs []Run, err error) {
	buffer, writing := j.NewBuffer(j.budget.Share(share(j.budget, 100-decodeShare-spoolShare)))
	spill := func() error {
		run, err := j.Spill(ctx, writing, buffer, buffer.Rows(), &j.spill)
		runs = append(runs, run)
		return err
	}
	for _, in := range j.undecoded {
		if err := j.decodeFile(ctx, in, buffer, spill); err != nil {
			return nil, err
		}
		j.Decoded++
	}
	j.undecoded = nil
	switch {
	case buffer.Len() == 0:
	case alone && len(runs) == 0:
		err = j.Write(ctx, writing, buffer, buffer.Rows(), j.Output)
	default:
		err = spill()
	}
	return runs, err
}

func (j *job) decodeFile(ctx context.Context, in *input, buffer *parquet.Buffer, spill func() error) (err error) {
	b := j.budget.Share(share(j.budget, decodeShare) / 4 * 3)
	data := in.data
	if data == nil {
		stash := b.Stash(b.Limit() / 3)
		defer stash.Close()
		if data, err = Fetch(ctx, j.Store, in.file, stash); err != nil {
			return err
		}
	}
	var reported, rows int64
	for batch, err := range j.Decode(ctx, b, in.file, data) {
		if err == nil {
			err = buffer.Add(batch, spill)
		}
		if err != nil {
			return err
		}
		rows += batch.NumRows()
		read := int64(float64(in.file.Size) * float64(rows) / float64(max(in.file.Rows, 1)))
		j.advance(read - reported)
		reported = read
	}
	j.advance(in.file.Size - reported)
	return nil
}
