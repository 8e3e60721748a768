package store

import (
	"context"
	"io"
	"sync/atomic"
)

// Counts is what moved through a counting store.
type Counts struct {
	// DataGets are the reads of data files, marked by ForData. OtherGets are all other reads.
	DataGets, OtherGets int64
	// Resumes reopened a broken stream, and Retries repeated a failed request. Neither is among the gets or puts.
	Resumes, Retries int64
	// Puts counts files written, however many parts each took.
	Puts                    int64
	Stats                   int64
	BytesRead, BytesWritten int64
	// BytesCopied went from file to file inside the server or the kernel. They are neither read nor written.
	BytesCopied int64
	// BytesSpilled went to spill files, as NoteSpill reports.
	BytesSpilled int64
	// BytesKept were written without being compressed again, as NoteKept reports.
	BytesKept int64
}

type counter int

const (
	dataGets counter = iota
	otherGets
	resumes
	retries
	puts
	stats
	bytesRead
	bytesWritten
	bytesCopied
	bytesSpilled
	bytesKept
	counters
)

// Meter adds up the requests made under one context. The meter is in the context and not in the store, so that jobs
// which share a store can each report their own requests. It is safe for concurrent use.
type Meter struct {
	outer  *Meter
	counts [counters]atomic.Int64
}

type (
	meterKey struct{}
	getKey   struct{}
)

// Measure returns a context whose requests to a counting store are added to the meter, and also to any
// meter that ctx already has.
func Measure(ctx context.Context) (context.Context, *Meter) {
	m := &Meter{outer: meterOf(ctx)}
	return context.WithValue(ctx, meterKey{}, m), m
}

// ForData marks the reads made under the returned context as reads of data files.
func ForData(ctx context.Context) context.Context { return context.WithValue(ctx, getKey{}, dataGets) }

// NoteSpill tells the meters of ctx about spill files, for a call that has no report of its own to put them in.
func NoteSpill(ctx context.Context, bytes int64) { meterOf(ctx).add(bytesSpilled, int(bytes)) }

// NoteKept tells the meters of ctx about written bytes that were not compressed again.
func NoteKept(ctx context.Context, bytes int64) { meterOf(ctx).add(bytesKept, int(bytes)) }

// NoteRetry tells the meters of ctx that a back end repeats a failed request.
func NoteRetry(ctx context.Context) { meterOf(ctx).add(retries, 1) }

// NoteStat tells the meters of ctx that a back end looks at a file of its own accord.
func NoteStat(ctx context.Context) { meterOf(ctx).add(stats, 1) }

// Counts returns the totals so far.
func (m *Meter) Counts() Counts {
	get := func(c counter) int64 { return m.counts[c].Load() }
	return Counts{
		DataGets: get(dataGets), OtherGets: get(otherGets), Resumes: get(resumes), Retries: get(retries),
		Puts: get(puts), Stats: get(stats), BytesRead: get(bytesRead), BytesWritten: get(bytesWritten),
		BytesCopied: get(bytesCopied), BytesSpilled: get(bytesSpilled), BytesKept: get(bytesKept),
	}
}

func meterOf(ctx context.Context) *Meter {
	m, _ := ctx.Value(meterKey{}).(*Meter)
	return m
}

// add may be called on nil, which is the meter of a context that has none.
func (m *Meter) add(c counter, n int) {
	for ; m != nil; m = m.outer {
		m.counts[c].Add(int64(n))
	}
}

// Counting reports the requests to s to the meter in each call's context.
func Counting(s Store) Store { return counting{s} }

type counting struct{ Store }

func (c counting) Get(ctx context.Context, path string, r Range) (*Object, error) {
	kind, marked := ctx.Value(getKey{}).(counter)
	if !marked {
		kind = otherGets
	}
	meter := meterOf(ctx)
	meter.add(kind, 1)
	obj, err := c.Store.Get(ctx, path, r)
	if err != nil {
		return nil, err
	}
	obj.ReadCloser = countingReader{obj.ReadCloser, meter}
	if at := obj.At; at != nil {
		obj.At = readerAt(func(p []byte, offset int64) (int, error) {
			n, err := at.ReadAt(p, offset)
			meter.add(bytesRead, n)
			return n, err
		})
	}
	return obj, nil
}

func (c counting) Stat(ctx context.Context, path string) (Info, error) {
	meterOf(ctx).add(stats, 1)
	return c.Store.Stat(ctx, path)
}

func (c counting) Create(ctx context.Context, path string) (Writer, error) {
	w, err := c.Store.Create(ctx, path)
	if err != nil {
		return nil, err
	}
	return countingWriter{w, meterOf(ctx)}, nil
}

type countingReader struct {
	io.ReadCloser
	meter *Meter
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.meter.add(bytesRead, n)
	return n, err
}

type countingWriter struct {
	Writer
	meter *Meter
}

func (w countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.meter.add(bytesWritten, n)
	return n, err
}

func (w countingWriter) Copy(source string, r Range) (int64, error) {
	lead, err := w.Writer.Copy(source, r)
	if lead == 0 && err == nil {
		w.meter.add(bytesCopied, int(r.Length))
	}
	return lead, err
}

func (w countingWriter) Commit() error {
	w.meter.add(puts, 1)
	return w.Writer.Commit()
}
