package source

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"path"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/binpack"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// splitContext is the content of scan.Split.Source: all that planning learned from the source as a whole.
type splitContext struct {
	Options   Options            `json:"options"`
	Schema    *iceberg.Schema    `json:"schema"`
	Constants []columns.Constant `json:"constants,omitempty"`
	// Habits is keyed by field id, and leaves out the fields that have none.
	Habits map[int]habits `json:"habits,omitempty"`
}

type habits struct {
	Mark  literal.Mark  `json:"mark,omitempty"`
	Order literal.Order `json:"order,omitempty"`
}

// Splits packs the files of each partition, in the order of their paths, into splits of up to target
// bytes, where a piece weighs at least openCost. sc must have been inferred after Survey.
func (s *Source) Splits(ctx context.Context, sc *iceberg.Schema, target, openCost int64) ([]scan.Split, error) {
	if target <= 0 || openCost < 0 {
		return nil, errs.Invalid("the split size must be positive and the open-file cost must not be negative")
	}
	if err := s.checkEvents(); err != nil {
		return nil, err
	}
	if err := s.Survey(ctx); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(s.files, func(f *file) bool { return f.stream != nil && f.stream.kept > 0 }) {
		return nil, errs.Invalid("a stream cannot be split, since it can be read only once; save it to a file")
	}
	shared, hints := splitContext{Options: s.config.Options, Schema: sc, Habits: map[int]habits{}}, s.hints(sc, true)
	for c := range schema.Columns(sc) {
		if h := (habits{hints[c.ID].Style.Mark, hints[c.ID].Style.Order}); h != (habits{}) && schema.KindOf(c.Type) != schema.String {
			shared.Habits[c.ID] = h
		}
	}
	var splits []scan.Split
	for _, files := range byPartition(s.files) {
		shared.Constants = files[0].constants
		text, err := json.Marshal(shared)
		if err != nil {
			return nil, err
		}
		shown, err := s.showPartition(sc, hints, files[0])
		if err != nil {
			return nil, err
		}
		for _, bin := range pack(files, target, openCost) {
			for i := range bin {
				if bin[i].Path, err = store.Absolute(bin[i].Path); err != nil {
					return nil, err
				}
			}
			split := scan.NewSplit(shown, bin)
			if split.Source = text; s.config.needsSplitVersion2() {
				split.Version = 2
			}
			splits = append(splits, split)
		}
	}
	return splits, nil
}

// needsSplitVersion2 reports whether an option is set that a reader of version 1 would pass over.
func (o Options) needsSplitVersion2() bool {
	return o.Escape != "" || o.Totals != "" || o.TruncateNanos || len(o.Rename) > 0 || len(o.Ignore) > 0
}

// byPartition groups files by the values in their paths. Groups and their files are in the order of paths.
func byPartition(files []*file) [][]*file {
	var groups [][]*file
	index := map[string]int{}
	for _, f := range slices.SortedStableFunc(slices.Values(files), func(a, b *file) int { return cmp.Compare(a.path, b.path) }) {
		var key []byte
		for _, c := range f.constants {
			key = schema.AppendKey(schema.AppendKey(key, []byte(c.Name)), c.Text)
		}
		i, ok := index[string(key)]
		if !ok {
			i, index[string(key)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

func pack(files []*file, target, openCost int64) [][]scan.File {
	var pieces []scan.File
	for _, f := range files {
		from := int64(0)
		for _, to := range append(f.cuts(target), f.size) {
			pieces, from = append(pieces, scan.File{Path: f.path, Size: f.size, Offset: from, Length: to - from}), to
		}
	}
	return binpack.Pack(pieces, target, func(f scan.File) int64 { return max(f.Length, openCost) })
}

// cuts returns the offsets at which a file's pieces meet. Text is cut every target bytes, and Parquet
// before the row group that would make a piece larger than that.
func (f *file) cuts(target int64) (offsets []int64) {
	if f.restricted {
		from, ends := int64(0), append(slices.Clone(f.starts), f.size)
		for i := 1; i < len(f.starts); i++ {
			if ends[i+1]-from > target && ends[i] > from {
				from = ends[i]
				offsets = append(offsets, from)
			}
		}
	} else {
		for at := target; at < f.size; at += target {
			offsets = append(offsets, at)
		}
	}
	return offsets
}

// showPartition gives the values of a file's path as JSON shows them.
func (s *Source) showPartition(sc *iceberg.Schema, hints map[int]columns.Hint, f *file) (map[string]any, error) {
	shown := map[string]any{}
	builder, err := s.keyBuilder(sc, hints)
	if err != nil {
		return nil, err
	}
	if fault := builder.SetConstants(f.constants); fault != nil {
		return nil, describe("the path "+path.Dir(f.path), fault, sc)
	}
	values, _ := keyValues(sc, builder, f.constants)
	for id, v := range values {
		field, _ := sc.FindFieldByID(id)
		if shown[field.Name] = nil; v != nil {
			shown[field.Name] = schema.Format(field.Type, v)
		}
	}
	return shown, nil
}

func parseSplit(split scan.Split) (c splitContext, err error) {
	if err := split.Validate(); err != nil {
		return c, err
	}
	if err := json.Unmarshal(split.Source, &c); err != nil || c.Schema == nil {
		return c, errs.Invalid("the split does not describe its source; pass it on as it was planned")
	}
	for _, h := range c.Habits {
		if h.Mark > literal.Torn || h.Order > literal.MonthFirst {
			return c, errs.Invalid("the split spells numbers or dates in a way that this Nilas does not know; plan again")
		}
	}
	return c, nil
}

// SplitSchema returns the schema of a split of plain files.
func SplitSchema(split scan.Split) (*iceberg.Schema, error) {
	c, err := parseSplit(split)
	return c.Schema, err
}

// ReadSplit is Read for one split, whose options and schema replace those in c and o. It does not
// apply the split's Selection.
func ReadSplit(ctx context.Context, c Config, split scan.Split, o ReadOptions) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		planned, err := parseSplit(split)
		var s *Source
		if c.Options, o.Schema = planned.Options, planned.Schema; err == nil {
			s, err = newSource(c)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		r := reading{source: s, ReadOptions: o, hints: map[int]columns.Hint{}}
		for id, h := range planned.Habits {
			style := s.style
			style.Mark, style.Order = h.Mark, h.Order
			r.hints[id] = columns.Hint{Style: style}
		}
		var pieces []piece
		for _, f := range split.Files {
			if f.Length > 0 {
				stored := &file{path: f.Path, size: f.Size, constants: planned.Constants}
				pieces = append(pieces, piece{file: stored, sliced: f.Length < f.Size, offset: f.Offset, length: f.Length})
			}
		}
		r.run(ctx, pieces, yield)
	}
}
