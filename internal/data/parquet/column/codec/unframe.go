package codec

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/huff0"
)

// readUnsearched fills dst from a frame that appendUnsearched could have written, without the library's work for each
// sequence. It reports false for any other frame, damaged ones included, and the library then reads that from its start.
func readUnsearched(dst, src []byte) bool {
	f := frames.Get().(*frame)
	defer frames.Put(f)
	f.out = f.literals[:0]
	f.begin(len(dst))
	src, ok := bytes.CutPrefix(src, f.out)
	f.literals, f.out = f.out, nil

	// done counts the bytes of dst that are filled, and offset is that of the last sequence.
	done, offset := 0, 0
	for last := false; ok && !last; {
		header := littleEndian(src, blockHeader)
		size := header >> 3
		if last = header&1 == 1; blockHeader+size > len(src) || size > blockSize {
			return false
		}
		block := src[blockHeader:][:size]
		switch src = src[blockHeader+size:]; header >> 1 & 3 {
		case rawBlock:
			ok = copy(dst[done:], block) == size
		case compressedBlock:
			size, ok = f.readBlock(dst, done, block, &offset)
		default:
			return false
		}
		done += size
	}
	return ok && done == len(dst) && len(src) == 0
}

// littleEndian returns the number in the first n bytes of b. Those that b lacks count as zero.
func littleEndian(b []byte, n int) (v int) {
	for i, digit := range b[:min(n, len(b))] {
		v |= int(digit) << (8 * i)
	}
	return v
}

// readBlock decompresses a block to dst[at:], and returns its size there.
func (f *frame) readBlock(dst []byte, at int, block []byte, offset *int) (size int, ok bool) {
	header, width := littleEndian(block, rawHeader), rawHeader
	literals, stored := header>>4, header>>4
	coded := header&15 == codedLiterals
	if coded {
		header, width = littleEndian(block, codedHeader), codedHeader
		literals, stored = header>>4&(1<<18-1), header>>22
	}
	if !coded && header&15 != rawLiterals || width+stored >= len(block) {
		return 0, false
	}
	body, sequences := block[width:][:stored], block[width+stored:]
	if len(sequences) == 1 && sequences[0] == 0 {
		return literals, literals <= min(len(dst)-at, blockSize) && f.readLiterals(dst[at:][:literals], body, coded)
	}
	r, count := f.readSequences(sequences, literals, offset)
	size = count * r.stride()
	if count == 0 || size > min(len(dst)-at, blockSize) || at < r.shared {
		return 0, false
	}
	f.literals = slices.Grow(f.literals[:0], literals+8)[:literals]
	if ok = f.readLiterals(f.literals, body, coded); ok {
		r.expand(dst, at, f.literals)
	}
	return size, ok
}

// readSequences returns the records that a sequences section describes and their count, which is 0 for any other section.
// It takes a guess, and checks that the guess would be written as exactly these bytes.
func (f *frame) readSequences(section []byte, literals int, offset *int) (r records, count int) {
	const codes, mostShared = 4, 8 - 1
	count, rest := int(section[0]), section[1:]
	if count >= 128 && len(rest) > 0 {
		count, rest = (count-128)<<8|int(rest[0]), rest[1:]
	}
	if count == 0 || literals < count || literals%count != 0 || len(rest) < codes {
		return r, 0
	}
	r = records{own: literals / count, shared: int(rest[codes-1]) + leastMatch}
	code := r.stride() + statedOffset
	if *offset == r.stride() {
		code = repeatOffset
	}
	if r.shared > mostShared || r.own > longestString {
		return r, 0
	}
	if f.sequences = r.appendSequences(f.sequences[:0], count, code); !bytes.Equal(f.sequences, section) {
		return r, 0
	}
	*offset = r.stride()
	return r, count
}

func (f *frame) readLiterals(dst, src []byte, coded bool) bool {
	if !coded {
		return copy(dst, src) == len(dst)
	}
	table, src, err := huff0.ReadTable(src, f.table)
	if err != nil {
		return false
	}
	f.table = table
	out, err := table.Decoder().Decompress4X(dst[:0:len(dst)], src)
	return err == nil && len(out) == len(dst)
}
