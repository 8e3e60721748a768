// Package demodata generates request logs that compress and sort like real ones: skewed keys, random ids, free text and
// nulls. It feeds the demo and the benchmarks. The same options always give the same rows.
package demodata

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	// Columns is the table definition that matches Schema.
	Columns = "ts timestamptz not null, service string not null, host string not null, level string not null, " +
		"status int not null, latency_ms double not null, bytes long, url string not null, user_id long, " +
		"trace_id string not null, message string not null"
	// SortBy is the order in which such logs are usually kept.
	SortBy = "service, host, ts"

	batchRows = 8192
)

// Schema describes the generated batches.
var Schema = arrow.NewSchema([]arrow.Field{
	{Name: "ts", Type: timestampType},
	{Name: "service", Type: arrow.BinaryTypes.String},
	{Name: "host", Type: arrow.BinaryTypes.String},
	{Name: "level", Type: arrow.BinaryTypes.String},
	{Name: "status", Type: arrow.PrimitiveTypes.Int32},
	{Name: "latency_ms", Type: arrow.PrimitiveTypes.Float64},
	{Name: "bytes", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: "url", Type: arrow.BinaryTypes.String},
	{Name: "user_id", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: "trace_id", Type: arrow.BinaryTypes.String},
	{Name: "message", Type: arrow.BinaryTypes.String},
}, nil)

var timestampType = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}

// Options choose the rows. Equal options give equal rows.
type Options struct {
	Rows int64
	// Seed varies the rows. Services, hosts and URLs are the same for every seed, so the outputs of
	// different seeds overlap fully in SortBy.
	Seed uint64
	// The rows are spread in time order over Span from Start. The default is the first day of 2026.
	Start time.Time
	Span  time.Duration
}

// Reader is an array.RecordReader of generated rows.
type Reader struct {
	opts    Options
	world   *world
	rng     *rand.Rand
	made    int64
	builder *array.RecordBuilder
	batch   arrow.RecordBatch
	text    []byte
}

// NewReader returns the rows that opts describe.
func NewReader(opts Options) *Reader {
	opts.Span = cmp.Or(opts.Span, 24*time.Hour)
	if opts.Start.IsZero() {
		opts.Start = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return &Reader{
		opts:    opts,
		world:   theWorld(),
		rng:     rand.New(rand.NewPCG(opts.Seed, 1)),
		builder: array.NewRecordBuilder(memory.NewGoAllocator(), Schema),
	}
}

// Next generates the next batch. Batches belong to the garbage collector and stay valid.
func (r *Reader) Next() bool {
	n := int(min(batchRows, r.opts.Rows-r.made))
	if n <= 0 {
		return false
	}
	r.builder.Reserve(n)
	c := columnsOf(r.builder)
	c.traceID.ReserveData(32 * n)
	c.message.ReserveData(96 * n)
	c.url.ReserveData(40 * n)
	for range n {
		r.row(&c)
		r.made++
	}
	r.batch = r.builder.NewRecordBatch()
	return true
}

type columns struct {
	ts                                          *array.TimestampBuilder
	service, host, level, url, traceID, message *array.StringBuilder
	status                                      *array.Int32Builder
	latency                                     *array.Float64Builder
	bytes, userID                               *array.Int64Builder
}

func columnsOf(b *array.RecordBuilder) (c columns) {
	bind(b, "ts", &c.ts)
	bind(b, "service", &c.service)
	bind(b, "host", &c.host)
	bind(b, "level", &c.level)
	bind(b, "status", &c.status)
	bind(b, "latency_ms", &c.latency)
	bind(b, "bytes", &c.bytes)
	bind(b, "url", &c.url)
	bind(b, "user_id", &c.userID)
	bind(b, "trace_id", &c.traceID)
	bind(b, "message", &c.message)
	return c
}

func bind[B array.Builder](b *array.RecordBuilder, name string, to *B) {
	*to, _ = b.Field(Schema.FieldIndices(name)[0]).(B)
}

func (r *Reader) row(c *columns) {
	rng, w := r.rng, r.world
	progress := (float64(r.made) + rng.Float64()) / float64(r.opts.Rows)
	c.ts.Append(arrow.Timestamp(r.opts.Start.UnixMicro() + int64(progress*float64(r.opts.Span.Microseconds()))))

	service := skewed(rng, w.services)
	c.service.Append(service.name)
	c.host.Append(skewed(rng, service.hosts))
	c.url.Append(skewed(rng, w.urls))

	status, level := outcome(rng)
	c.status.Append(status)
	c.level.Append(level)
	c.latency.Append(math.Round(service.latency*math.Exp(rng.NormFloat64())*1000) / 1000)
	if status == 204 || status == 304 || status >= 500 {
		c.bytes.AppendNull()
	} else {
		c.bytes.Append(int64(math.Exp(7.5 + 1.5*rng.NormFloat64())))
	}
	if rng.IntN(10) < 3 {
		c.userID.AppendNull()
	} else {
		c.userID.Append(int64(100_000 + rank(rng, 2_000_000)))
	}

	var id [16]byte
	binary.LittleEndian.PutUint64(id[:], rng.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rng.Uint64())
	r.text = hex.AppendEncode(r.text[:0], id[:])
	c.traceID.BinaryBuilder.Append(r.text)

	r.text = r.appendMessage(r.text[:0])
	c.message.BinaryBuilder.Append(r.text)
}

func outcome(rng *rand.Rand) (status int32, level string) {
	switch p := rng.IntN(1000); {
	case p < 100:
		return 200, "DEBUG"
	case p < 820:
		return 200, "INFO"
	case p < 920:
		return skewed(rng, []int32{304, 201, 204, 302}), "INFO"
	case p < 980:
		return skewed(rng, []int32{404, 400, 401, 429, 403, 409}), "WARN"
	}
	return skewed(rng, []int32{500, 503, 502, 504}), "ERROR"
}

// appendMessage fills in a template: W stands for a word and N for a number.
func (r *Reader) appendMessage(text []byte) []byte {
	template := skewed(r.rng, templates)
	for i := range len(template) {
		switch c := template[i]; c {
		case 'W':
			text = append(text, skewed(r.rng, r.world.words)...)
		case 'N':
			text = strconv.AppendInt(text, int64(rank(r.rng, 1_000_000)), 10)
		default:
			text = append(text, c)
		}
	}
	return text
}

// rank draws from [0, n) with a chance that falls as 1/(k+1), as popularity does.
func rank(rng *rand.Rand, n int) int {
	return min(int(math.Exp(rng.Float64()*math.Log(float64(n+1))))-1, n-1)
}

func skewed[T any](rng *rand.Rand, from []T) T { return from[rank(rng, len(from))] }

// Schema implements array.RecordReader.
func (r *Reader) Schema() *arrow.Schema { return Schema }

// RecordBatch returns the batch that Next made.
func (r *Reader) RecordBatch() arrow.RecordBatch { return r.batch }

// Record is the older name of RecordBatch, which array.RecordReader still asks for.
func (r *Reader) Record() arrow.RecordBatch { return r.batch }

// Err is always nil: generating cannot fail.
func (r *Reader) Err() error { return nil }

// Retain does nothing, since the garbage collector owns everything.
func (r *Reader) Retain() {}

// Release does nothing; see Retain.
func (r *Reader) Release() {}
