package manifest

import (
	"context"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest/avro"
	"github.com/nilas-io/nilas/internal/schema"
)

// Entries streams all entries of a manifest, deleted ones too, with one request.
func (t *Tree) Entries(ctx context.Context, f File) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := t.read(ctx, &f, func(e *Entry) bool { return yield(*e, nil) }); err != nil {
			yield(Entry{}, err)
		}
	}
}

// read visits entries until visit returns false. It fills in the length, spec, content and counts of f where the length
// or the counts are negative, which means unknown.
func (t *Tree) read(ctx context.Context, f *File, visit func(*Entry) bool) error {
	if len(f.KeyMetadata) > 0 {
		return errs.Unsupported("manifest %s is encrypted, which is not supported", f.Path)
	}
	r, err := t.open(ctx, "manifest", f.Path, func() string { return entrySchema(3, nil) })
	if err != nil {
		return err
	}
	defer r.object.Close()
	if f.Length < 0 {
		f.Length, f.SpecID = r.object.Size, headerSpec(r.Header)
		if r.Header["content"] == iceberg.ManifestContentDeletes.String() {
			f.Content = iceberg.ManifestContentDeletes
		}
	}
	// Tools that rewrite paths leave stale lengths behind, so the length decides only where there are no counts.
	if slices.Min(f.Files[:]) < 0 && r.object.Size < f.Length {
		return r.damaged("it has %d bytes, but the manifest list says %d", r.object.Size, f.Length)
	}
	d := entryDecoder{Decoder: &r.Decoder, manifest: f}
	if d.layout, err = t.layout(f.SpecID); err != nil {
		return r.damaged("%w", err)
	}
	if f.FirstRowID != nil {
		d.nextRowID = *f.FirstRowID
	}
	var (
		files, rows [3]int64
		e           Entry
	)
	// Java writes a length before a partition value of the type fixed, although its schema declares none. Such a file
	// is recognized by a block that does not parse as the schema says.
	probe := slices.ContainsFunc(d.layout.types, func(t iceberg.Type) bool { return schema.KindOf(t) == schema.Fixed })
	for r.next() {
		if probe && r.fresh() && !r.parses() {
			d.sized, probe = true, false
		}
		if d.decode(r.typ, &e); r.Err != nil {
			break
		}
		files[e.Status]++
		rows[e.Status] += e.File.Rows
		if !visit(&e) {
			return nil
		}
	}
	if err := r.err(); err != nil {
		return err
	}
	for status, name := range []string{"existing", "added", "deleted"} {
		if want := f.Files[status]; want >= 0 && want != files[status] {
			return r.damaged("it has %d %s entries, but the manifest list says %d", files[status], name, want)
		}
	}
	if f.checksum != 0 && r.Ours() && f.checksum != r.Checksum {
		return r.damaged("its checksum differs from the one in the manifest list")
	}
	f.Files, f.Rows = files, rows
	return nil
}

// entryDecoder decodes the entries of one manifest, in order.
type entryDecoder struct {
	*avro.Decoder
	manifest  *File
	layout    *layout
	nextRowID int64
	// sized is set for Java's files, which declare a partition value as fixed but write a length before it.
	sized   bool
	columns []schema.ColumnStats // scratch
}

func (d *entryDecoder) decode(t *avro.Type, e *Entry) {
	*e = Entry{SnapshotID: d.manifest.SnapshotID, SequenceNumber: Unassigned, FileSequenceNumber: Unassigned}
	status := int64(-1)
	for _, f := range d.Fields(t) {
		switch f.ID {
		case idStatus:
			status = d.Long(f.Type, -1)
		case idSnapshot:
			e.SnapshotID = d.Long(f.Type, e.SnapshotID)
		case idSequence:
			e.SequenceNumber = d.Long(f.Type, Unassigned)
		case idFileSequence:
			e.FileSequenceNumber = d.Long(f.Type, Unassigned)
		case idDataFile:
			d.decodeFile(f.Type, &e.File)
		default:
			d.Skip(f.Type)
		}
	}
	e.Status = iceberg.ManifestEntryStatus(status)
	switch file := &e.File; {
	case status < 0 || status > int64(Deleted):
		d.Fail("an entry has the status %d", status)
	case file.Path == "" || !utf8.ValidString(file.Path) || file.Rows < 0 || file.Size < 0:
		d.Fail("an entry lacks a path, a record count or a size")
	case (file.Content == iceberg.EntryContentData) != (d.manifest.Content == iceberg.ManifestContentData):
		d.Fail("it mixes data and delete files")
	default:
		d.inherit(e)
	}
}

// inherit gives an entry the sequence numbers and the first row id that it leaves to its manifest.
func (d *entryDecoder) inherit(e *Entry) {
	if m := d.manifest; e.Status == Added || m.SequenceNumber == 0 {
		if e.SequenceNumber == Unassigned {
			e.SequenceNumber = m.SequenceNumber
		}
		if e.FileSequenceNumber == Unassigned {
			e.FileSequenceNumber = m.SequenceNumber
		}
	}
	if e.Status == Existing && e.SequenceNumber == Unassigned {
		d.Fail("the existing entry of %s has no sequence number", e.File.Path)
	}
	if d.manifest.FirstRowID != nil && e.File.FirstRowID == nil && e.Status != Deleted && e.File.Content == iceberg.EntryContentData {
		e.File.FirstRowID = new(d.nextRowID)
		d.nextRowID += e.File.Rows
	}
}

func (d *entryDecoder) decodeFile(t *avro.Type, file *schema.DataFile) {
	file.SpecID, file.Rows, file.Size = d.manifest.SpecID, -1, -1
	d.columns = d.columns[:0]
	for _, f := range d.Fields(t) {
		switch f.ID {
		case idContent:
			content := d.Long(f.Type, 0)
			if file.Content = iceberg.ManifestEntryContent(content); content < 0 || content > int64(iceberg.EntryContentEqDeletes) {
				d.Fail("an entry has the content %d", content)
			}
		case idPath:
			file.Path = string(d.Bytes(f.Type))
		case idFormat:
			file.Format = fileFormat(d.Bytes(f.Type))
		case idPartition:
			file.Partition = d.layout.decode(d.Decoder, f.Type, d.sized)
		case idRows:
			file.Rows = d.Long(f.Type, -1)
		case idSize:
			file.Size = d.Long(f.Type, -1)
		case idColumnSizes, idValueCounts, idNullCounts, idNaNCounts, idLowerBounds, idUpperBounds:
			d.decodeMetric(f)
		case idKeyMetadata:
			file.KeyMetadata = d.Bytes(f.Type)
		case idSplitOffsets:
			for item := range d.Items(f.Type) {
				file.SplitOffsets = append(file.SplitOffsets, d.Long(item, 0))
			}
		case idEqualityIDs:
			for item := range d.Items(f.Type) {
				file.EqualityIDs = append(file.EqualityIDs, int(d.Long(item, 0)))
			}
		case idSortOrder:
			if id := d.Long(f.Type, -1); id >= 0 {
				file.SortOrderID = new(int(id))
			}
		case idFirstRowID:
			file.FirstRowID = optionalLong(d.Decoder, f.Type)
		case idReferencedFile:
			file.ReferencedFile = string(d.Bytes(f.Type))
		case idContentOffset:
			file.ContentOffset = d.Long(f.Type, 0)
		case idContentSize:
			file.ContentSize = d.Long(f.Type, 0)
		default:
			d.Skip(f.Type)
		}
	}
	if len(d.columns) > 0 {
		file.Columns = slices.Clone(d.columns)
	}
	detach(file)
	if file.Content == iceberg.EntryContentPosDeletes && file.ReferencedFile == "" {
		file.ReferencedFile = referencedFile(file)
	}
}

func fileFormat(name []byte) iceberg.FileFormat {
	if string(name) == string(iceberg.ParquetFile) {
		return iceberg.ParquetFile
	}
	return iceberg.FileFormat(strings.ToUpper(string(name)))
}

// decodeMetric reads one of the maps from column id into d.columns, which stays ordered by id.
func (d *entryDecoder) decodeMetric(metric avro.Field) {
	at := -1
	for item := range d.Items(metric.Type) {
		pair := d.Fields(item)
		if len(pair) != 2 {
			d.Fail("the field %s is not a map", metric.Name)
			return
		}
		id := int(d.Long(pair[0].Type, 0))
		if at++; at >= len(d.columns) || d.columns[at].ID != id {
			at = d.column(id)
		}
		switch c, value := &d.columns[at], pair[1].Type; metric.ID {
		case idColumnSizes:
			c.Size = d.Long(value, schema.Unknown)
		case idValueCounts:
			c.Values = d.Long(value, schema.Unknown)
		case idNullCounts:
			c.Nulls = d.Long(value, schema.Unknown)
		case idNaNCounts:
			c.NaNs = d.Long(value, schema.Unknown)
		case idLowerBounds:
			c.Lower = d.Bytes(value)
		default:
			c.Upper = d.Bytes(value)
		}
	}
}

// column returns the place of a column in d.columns, and adds it if it is new.
func (d *entryDecoder) column(id int) int {
	at, found := len(d.columns), false
	if at > 0 && d.columns[at-1].ID >= id {
		at, found = slices.BinarySearchFunc(d.columns, id, func(c schema.ColumnStats, id int) int { return c.ID - id })
	}
	if !found {
		d.columns = slices.Insert(d.columns, at, schema.UnknownStats(id))
	}
	return at
}

// detach moves a file's byte strings out of the block that they were decoded from. The partition gets memory of
// its own, so that dropping the statistics frees them.
func detach(f *schema.DataFile) {
	for i, v := range f.Partition {
		f.Partition[i] = slices.Clone(v)
	}
	f.KeyMetadata = slices.Clone(f.KeyMetadata)
	size := 0
	for i := range f.Columns {
		size += len(f.Columns[i].Lower) + len(f.Columns[i].Upper)
	}
	arena := make([]byte, 0, size)
	move := func(v *schema.Value) {
		if start := len(arena); *v != nil {
			arena = append(arena, *v...)
			*v = arena[start:len(arena):len(arena)]
		}
	}
	for i := range f.Columns {
		move(&f.Columns[i].Lower)
		move(&f.Columns[i].Upper)
	}
}

// referencedFile returns the one data file that a position delete file applies to, or "" if there may be several.
func referencedFile(f *schema.DataFile) string {
	if f.ReferencedFile != "" {
		return f.ReferencedFile
	}
	if c := f.Column(idDeletedFilePath); string(c.Lower) == string(c.Upper) {
		return string(c.Lower)
	}
	return ""
}
