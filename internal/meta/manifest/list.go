package manifest

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/manifest/avro"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// checksumsKey, in the header of a list that Nilas wrote, has the checksum of each manifest and then that of the list,
// in hex. Iceberg records no checksums, and for a list not even a length. Other readers ignore the key.
const checksumsKey = "nilas.checksums"

// fullBlock is the least size at which common Avro writers start another block.
const fullBlock = 16000

// unknownFile has the values that mean "not recorded".
var unknownFile = File{Length: -1, Files: [3]int64{-1, -1, -1}, Rows: [3]int64{-1, -1, -1}}

// Unlisted describes a manifest of which only the path is known.
func Unlisted(path string) File {
	f := unknownFile
	f.Path = path
	return f
}

// List returns the manifests of a snapshot. A nil snapshot, that of an empty table, has none.
func (t *Tree) List(ctx context.Context, s *metadata.Snapshot) ([]File, error) {
	if s == nil {
		return nil, nil
	}
	var files []File
	if s.ManifestList != "" || s.ManifestLocations == nil {
		var err error
		if files, err = t.readList(ctx, s); err != nil {
			return nil, err
		}
	}
	for _, path := range s.ManifestLocations {
		f := Unlisted(path)
		f.SnapshotID = s.SnapshotID
		files = append(files, f)
	}
	// Format version 1 may leave the counts out, or do without a list.
	for i := range files {
		if f := &files[i]; slices.Min(f.Files[:]) < 0 || slices.Min(f.Rows[:]) < 0 {
			if err := t.read(ctx, f, func(*Entry) bool { return true }); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

func (t *Tree) readList(ctx context.Context, s *metadata.Snapshot) ([]File, error) {
	r, err := t.open(ctx, "manifest list", s.ManifestList, func() string { return listSchema(3) })
	if err != nil {
		return nil, err
	}
	defer r.object.Close()
	var files []File
	for r.next() {
		files = append(files, decodeFile(&r.Decoder, r.typ, s.SnapshotID))
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	if r.Ours() {
		sums, err := hex.DecodeString(r.Header[checksumsKey])
		if err != nil || len(sums) != (len(files)+1)*crc32.Size || binary.BigEndian.Uint32(sums[len(files)*crc32.Size:]) != uint32(r.Checksum) {
			return nil, r.damaged("its %d manifests do not match its checksum", len(files))
		}
		for i := range files {
			files[i].checksum = avro.Checksum(binary.BigEndian.Uint32(sums[i*crc32.Size:]))
		}
	} else if len(files) == 0 || r.lastBlock >= fullBlock {
		// The list may have been cut between two blocks. Only then is it compared with the summary's totals, because
		// some writers get those wrong.
		if have, want := totalFiles(files, s); have < want {
			return nil, r.damaged("it accounts for %d files, but its snapshot has %d", have, want)
		}
	}
	return files, nil
}

func totalFiles(files []File, s *metadata.Snapshot) (listed, summarized int64) {
	for _, f := range files {
		if slices.Min(f.Files[:]) < 0 {
			return 0, 0
		}
		listed += f.LiveFiles()
	}
	summary := s.Summary.Properties()
	return listed, int64(summary.GetInt("total-data-files", 0) + summary.GetInt("total-delete-files", 0))
}

func decodeFile(d *avro.Decoder, t *avro.Type, snapshotID int64) File {
	f := unknownFile
	f.SnapshotID = snapshotID
	for _, field := range d.Fields(t) {
		switch field.ID {
		case idListPath:
			f.Path = string(d.Bytes(field.Type))
		case idListSpec:
			f.SpecID = int(d.Long(field.Type, 0))
		case idListContent:
			f.Content = iceberg.ManifestContent(d.Long(field.Type, 0))
		case idListPartitions:
			summaries := d.Resolve(field.Type)
			if summaries.Kind != avro.Null {
				f.Partitions = []iceberg.FieldSummary{}
			}
			for item := range d.Items(summaries) {
				f.Partitions = append(f.Partitions, decodeSummary(d, item))
			}
		case idListKeyMetadata:
			f.KeyMetadata = bytes.Clone(d.Bytes(field.Type))
		case idListFirstRowID:
			f.FirstRowID = optionalLong(d, field.Type)
		default:
			if n := f.number(field.ID); n != nil {
				*n = d.Long(field.Type, *n)
			} else {
				d.Skip(field.Type)
			}
		}
	}
	if f.Path == "" || f.Length < 0 || f.Content != iceberg.ManifestContentData && f.Content != iceberg.ManifestContentDeletes {
		d.Fail("a manifest lacks a path or a length, or has an unknown content")
	}
	// An existing entry is older than its manifest. Earlier releases of PyIceberg write the manifest's own sequence
	// number where the minimum is 0. A delete file that still applies would then look as if it applied to nothing.
	if f.Files[Existing] > 0 && f.MinSequenceNumber >= f.SequenceNumber {
		f.MinSequenceNumber = 0
	}
	return f
}

// number returns where the number with a field id is kept, or nil.
func (f *File) number(id int) *int64 {
	statuses := [...]iceberg.ManifestEntryStatus{Added, Existing, Deleted}
	switch id {
	case idListLength:
		return &f.Length
	case idListSnapshot:
		return &f.SnapshotID
	case idListSequence:
		return &f.SequenceNumber
	case idListMinSequence:
		return &f.MinSequenceNumber
	case idListAddedFiles, idListExistFiles, idListDeletedFiles:
		return &f.Files[statuses[id-idListAddedFiles]]
	case idListAddedRows, idListExistRows, idListDeletedRows:
		return &f.Rows[statuses[id-idListAddedRows]]
	}
	return nil
}

func decodeSummary(d *avro.Decoder, t *avro.Type) iceberg.FieldSummary {
	s := iceberg.FieldSummary{ContainsNull: true}
	for _, field := range d.Fields(t) {
		if !slices.Contains([]int{idContainsNull, idContainsNaN, idLowerBound, idUpperBound}, field.ID) {
			d.Skip(field.Type)
			continue
		}
		switch v := d.Bytes(field.Type); {
		case v == nil:
		case field.ID == idContainsNull:
			s.ContainsNull = schema.AsBool(v)
		case field.ID == idContainsNaN:
			s.ContainsNaN = new(schema.AsBool(v))
		case field.ID == idLowerBound:
			s.LowerBound = new(bytes.Clone(v))
		default:
			s.UpperBound = new(bytes.Clone(v))
		}
	}
	return s
}

// Key identifies the entries that a manifest yields, so that results can be kept from one attempt to the next. The path
// is not enough: the first commit after an upgrade to format version 3 gives the manifest row ids, which its entries
// inherit.
func (f File) Key() string {
	if f.FirstRowID == nil {
		return f.Path
	}
	return f.Path + "\x00" + strconv.FormatInt(*f.FirstRowID, 10)
}

// WriteList writes the manifest list of a new snapshot to s.ManifestList. It gives new manifests the snapshot's
// sequence number, and from format version 3 on hands out row ids and records that in s.
func (t *Tree) WriteList(ctx context.Context, s *metadata.Snapshot, files []File) error {
	version := t.version
	header := map[string]string{
		"format-version": strconv.Itoa(version), "snapshot-id": strconv.FormatInt(s.SnapshotID, 10),
		"parent-snapshot-id": "null",
	}
	if s.ParentSnapshotID != nil {
		header["parent-snapshot-id"] = strconv.FormatInt(*s.ParentSnapshotID, 10)
	}
	if version > 1 {
		header["sequence-number"] = strconv.FormatInt(s.SequenceNumber, 10)
	}
	if version > 2 {
		s.FirstRowID, s.AddedRows = new(t.nextRowID), new(int64(0))
		header["first-row-id"] = strconv.FormatInt(*s.FirstRowID, 10)
	}
	var (
		sums, encoded []byte
		ends          []int
	)
	for _, f := range files {
		if f.SequenceNumber == Unassigned {
			f.SequenceNumber = s.SequenceNumber
		}
		if f.MinSequenceNumber == Unassigned {
			f.MinSequenceNumber = s.SequenceNumber
		}
		if version > 2 && f.Content == iceberg.ManifestContentData && f.FirstRowID == nil {
			f.FirstRowID = new(*s.FirstRowID + *s.AddedRows)
			*s.AddedRows += f.LiveRows()
		}
		encoded = appendFile(encoded, &f, version)
		sums, ends = binary.BigEndian.AppendUint32(sums, uint32(f.checksum)), append(ends, len(encoded))
	}
	text := listSchema(version)
	header[checksumsKey] = hex.EncodeToString(binary.BigEndian.AppendUint32(sums, uint32(avro.Checksum(0).With([]byte(text)).With(encoded))))
	var out bytes.Buffer
	w, start := avro.NewWriter(&out, text, header), 0
	for _, end := range ends {
		if err := w.Append(func(b []byte) []byte { return append(b, encoded[start:end]...) }); err != nil {
			return err
		}
		start = end
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return store.WriteAll(ctx, t.store, s.ManifestList, out.Bytes())
}

func appendFile(b []byte, f *File, version int) []byte {
	b = avro.AppendLong(avro.AppendLong(avro.AppendBytes(b, f.Path), f.Length), int64(f.SpecID))
	if version > 1 {
		b = avro.AppendLong(avro.AppendLong(avro.AppendLong(b, int64(f.Content)), f.SequenceNumber), f.MinSequenceNumber)
	}
	b = avro.AppendLong(b, f.SnapshotID)
	for _, n := range [...]int64{f.Files[Added], f.Files[Existing], f.Files[Deleted], f.Rows[Added], f.Rows[Existing], f.Rows[Deleted]} {
		if version == 1 {
			b = appendPresence(b, true)
		}
		b = avro.AppendLong(b, n)
	}
	b = appendOptionalBytes(appendSummaries(b, f.Partitions), f.KeyMetadata)
	if version > 2 {
		b = appendPointer(b, f.FirstRowID)
	}
	return b
}

func appendSummaries(b []byte, summaries []iceberg.FieldSummary) []byte {
	if b = appendOptionalLong(b, int64(len(summaries)), summaries != nil); len(summaries) == 0 {
		return b
	}
	for _, s := range summaries {
		b = append(b, schema.BoolValue(nil, s.ContainsNull)...)
		if b = appendPresence(b, s.ContainsNaN != nil); s.ContainsNaN != nil {
			b = append(b, schema.BoolValue(nil, *s.ContainsNaN)...)
		}
		for _, bound := range [...]*[]byte{s.LowerBound, s.UpperBound} {
			if b = appendPresence(b, bound != nil); bound != nil {
				b = avro.AppendBytes(b, *bound)
			}
		}
	}
	return avro.AppendLong(b, 0)
}
