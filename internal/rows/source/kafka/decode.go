package kafka

import (
	"cmp"
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// decoder turns the record batches of a response into messages, one batch at a time and always in the same memory.
type decoder struct {
	limit int64
	inner kgo.Decompressor

	plain    []byte
	records  []kgo.Record
	messages []message.Message
	headers  []message.Header
}

// maxBatch is the most that a record batch may decompress to.
func (d *decoder) maxBatch() int { return int(min(max(d.limit, 1<<20), math.MaxInt32)) }

// Decompress implements kgo.Decompressor.
func (d *decoder) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	plain, err := d.inner.Decompress(src, codec)
	if err == nil && codec != kgo.CodecNone {
		d.plain = plain
	}
	return plain, err
}

// GetDecompressBytes implements kgo.PoolDecompressBytes.
func (d *decoder) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return d.plain }

// PutDecompressBytes implements kgo.PoolDecompressBytes.
func (*decoder) PutDecompressBytes([]byte) {}

// recordPool implements kgo.PoolRecords.
type recordPool decoder

func (p *recordPool) GetRecords(n int) []kgo.Record {
	clear(p.records) // The old records would keep an earlier response alive.
	p.records = slices.Grow(p.records[:0], n)[:n]
	return p.records
}

func (*recordPool) PutRecords([]kgo.Record) {}

// decoded is the messages of one record batch, and the leader epoch that it was written in, or -1.
type decoded struct {
	message.Batch
	epoch int32
}

// The positions of fields in a record batch, whose length does not count the bytes up to lengthEnd.
const (
	lengthAt, lengthEnd = 8, 12
	epochAt             = 12
	magicAt             = 16
	attributesAt        = 21
	producerAt          = 43
	batchHead           = 61

	transactional, control = 0x10, 0x20
)

// batches yields the committed messages from the offset next on. The last record batch of a response may be cut short,
// and is then left for the next fetch.
func (d *decoder) batches(p message.Partition, next int64, got *kmsg.FetchResponseTopicPartition) iter.Seq2[decoded, error] {
	return func(yield func(decoded, error) bool) {
		aborts := newAborts(got.AbortedTransactions)
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: next, Pools: []kgo.Pool{(*recordPool)(d)}}
		for rest := got.RecordBatches; len(rest) > magicAt; {
			length := lengthEnd + int64(binary.BigEndian.Uint32(rest[lengthAt:]))
			if length > int64(len(rest)) {
				return
			}
			raw := rest[:length]
			rest = rest[length:]
			found, after := kgo.ProcessFetchPartition(options, &kmsg.FetchResponseTopicPartition{RecordBatches: raw}, d, nil)
			if found.Err != nil {
				yield(decoded{}, d.unreadable(p, options.Offset, found.Err))
				return
			}
			batch := decoded{message.Batch{Partition: p, Next: after}, noEpoch}
			if len(raw) >= batchHead && raw[magicAt] >= 2 {
				if batch.epoch = int32(binary.BigEndian.Uint32(raw[epochAt:])); !aborts.keeps(raw, found.Records) {
					found.Records = nil
				}
			}
			if batch.Messages = d.convert(p, found.Records); after > options.Offset && !yield(batch, nil) {
				return
			}
			options.Offset = after
		}
	}
}

func (d *decoder) unreadable(p message.Partition, offset int64, err error) error {
	if errors.Is(err, kgo.ErrMaxDecompress) {
		return final{errs.Mark(errs.ErrBudget, "%s: the record batch at offset %d decompresses to more than %d MiB: raise {Options.Memory}",
			p, offset, d.maxBatch()>>20)}
	}
	return final{errs.Invalid("%s: the record batch at offset %d is damaged: %w", p, offset, err)}
}

func (d *decoder) convert(p message.Partition, records []*kgo.Record) []message.Message {
	clear(d.messages)
	clear(d.headers)
	d.messages, d.headers = slices.Grow(d.messages[:0], len(records))[:len(records)], d.headers[:0]
	for i, r := range records {
		m, first := &d.messages[i], len(d.headers)
		for _, h := range r.Headers {
			d.headers = append(d.headers, message.Header(h))
		}
		m.Partition, m.Offset, m.Key, m.Value, m.Headers = p, r.Offset, r.Key, r.Value, slices.Clip(d.headers[first:])
		if r.Attrs.TimestampType() >= 0 && r.Timestamp.Unix() >= 0 {
			m.Time = r.Timestamp
		}
	}
	return d.messages
}

// aborts tells which record batches of a response belong to aborted transactions. The broker lists each of those by its
// producer and its first offset, and it lasts until that producer's abort marker.
type aborts struct {
	coming []kmsg.FetchResponseTopicPartitionAbortedTransaction
	open   map[int64]bool
}

func newAborts(listed []kmsg.FetchResponseTopicPartitionAbortedTransaction) *aborts {
	slices.SortFunc(listed, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return &aborts{coming: listed, open: map[int64]bool{}}
}

// keeps takes each record batch in turn, and reports whether its records are messages.
func (a *aborts) keeps(raw []byte, records []*kgo.Record) bool {
	first, attributes := int64(binary.BigEndian.Uint64(raw)), binary.BigEndian.Uint16(raw[attributesAt:])
	for ; len(a.coming) > 0 && a.coming[0].FirstOffset <= first; a.coming = a.coming[1:] {
		a.open[a.coming[0].ProducerID] = true
	}
	producer := int64(binary.BigEndian.Uint64(raw[producerAt:]))
	if attributes&control == 0 {
		return attributes&transactional == 0 || !a.open[producer]
	}
	// A marker's key is a version and a type, which is 0 for an abort.
	if len(records) > 0 && len(records[0].Key) >= 4 && binary.BigEndian.Uint16(records[0].Key[2:]) == 0 {
		delete(a.open, producer)
	}
	return false
}
