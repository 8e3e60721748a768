package deletes

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/sort"
)

// A record is one key of one delete file: the length of the rest, the file's number, and the tagged key. A run
// is a list of distinct records in the order of their keys' hashes, and then of their bytes.

var seed = maphash.MakeSeed()

func hashOf(key []byte) uint64 { return maphash.Bytes(seed, key) }

// appendTagged appends a tag, which is one byte of the key's hash, and then the key. A search for bytes is quickest if
// their first byte is rare, but a key begins with a length, which is common. The tag has its high bit set, so it
// differs from short lengths, from zeros and from most text.
func appendTagged(dst, key []byte, hash uint64) []byte {
	return append(append(dst, byte(hash>>18)|0x80), key...)
}

// cutRecord splits the first record off data.
func cutRecord(data []byte) (file uint32, tagged, rest []byte) {
	size, n := binary.Uvarint(data)
	body := data[n : n+int(size)]
	number, m := binary.Uvarint(body)
	return uint32(number), body[m:], data[n+int(size):]
}

// sorter orders records, which it takes and gives without their length.
type sorter struct {
	*sort.Records
	scratch []byte
}

func newSorter(b *budget.Budget, memory int64) *sorter {
	return &sorter{Records: sort.NewRecords(b, memory, func(record []byte) uint64 {
		_, n := binary.Uvarint(record)
		return hashOf(record[n+1:])
	})}
}

func (s *sorter) add(file uint32, key []byte) error {
	s.scratch = appendTagged(binary.AppendUvarint(s.scratch[:0], uint64(file)), key, hashOf(key))
	return s.Add(s.scratch)
}
