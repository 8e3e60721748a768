package props

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/twmb/murmur3"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Write holds the settings for writing data files.
type Write struct {
	TargetFileSize int64
	// RowCap and CompactRowCap are the most rows in a file from ingest and from compaction. Zero is no limit.
	RowCap, CompactRowCap int64
	RowGroupSize          int64
	PageSize              int
	PageRowLimit          int
	DictSize              int
	// BloomSize is the most that one Bloom filter takes.
	BloomSize int
	// Codec is zstd, snappy, gzip, brotli, lz4_raw or uncompressed.
	Codec string
	// Level is nil unless the table sets one and the codec has levels.
	Level *int
	// SortFirst puts the sort columns first in a file, and the rest by name.
	SortFirst bool

	dataPath                     string
	hashedPaths, partitionedPath bool

	metrics        Metrics
	metricsColumns int // how many columns get metrics by default; negative for all
	columnMetrics  map[string]Metrics
	bloomRates     map[string]float64
	withoutStats   map[string]bool
	clusterBy      string
}

// ForWrite returns the settings for writing data files, or refuses one that a write cannot honour.
func ForWrite(p iceberg.Properties) (Write, error) {
	r := reader{props: p}
	w := Write{
		TargetFileSize:  r.number("write.target-file-size-bytes"),
		RowCap:          r.number(RowCapKey),
		CompactRowCap:   r.number(CompactRowCapKey),
		RowGroupSize:    r.number("write.parquet.row-group-size-bytes"),
		PageSize:        int(r.number("write.parquet.page-size-bytes")),
		PageRowLimit:    int(r.number("write.parquet.page-row-limit")),
		DictSize:        int(r.number("write.parquet.dict-size-bytes")),
		Codec:           r.codec(),
		SortFirst:       r.word("nilas.column-order") == "sort-first",
		hashedPaths:     r.flag("write.object-storage.enabled"),
		partitionedPath: r.flag("write.object-storage.partitioned-paths"),
		metricsColumns:  int(r.number("write.metadata.metrics.max-inferred-column-defaults")),
		columnMetrics:   map[string]Metrics{},
		BloomSize:       int(r.number("write.parquet.bloom-filter-max-bytes")),
		bloomRates:      map[string]float64{},
		withoutStats:    map[string]bool{},
		clusterBy:       r.text(ClusterByKey),
	}
	w.Level = r.level(w.Codec)
	w.dataPath = r.text(DataPathKey)
	if w.hashedPaths {
		w.dataPath = cmp.Or(w.dataPath, r.text("write.object-storage.path"))
	}
	w.dataPath = cmp.Or(w.dataPath, r.text("write.folder-storage.path"))

	w.metrics, _ = parseMetrics(r.text("write.metadata.metrics.default"))
	if _, set := p["write.metadata.metrics.default"]; set {
		w.metricsColumns = -1
	}
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if column, ok := strings.CutPrefix(key, metricsPrefix); ok {
			w.columnMetrics[column], _ = parseMetrics(r.text(key))
		}
		if column, ok := strings.CutPrefix(key, bloomPrefix); ok && r.flag(key) {
			w.bloomRates[column], _ = strconv.ParseFloat(r.text(bloomRatePrefix+column), 64)
		}
		if column, ok := strings.CutPrefix(key, statsPrefix); ok {
			w.withoutStats[column] = !r.flag(key)
		}
		if reason := r.unsupported(key); reason != "" {
			r.fail(errs.Unsupported("table property %s cannot be honoured: %s; change it with {alter AlterOptions.Set} or {AlterOptions.Unset}", key, reason))
		}
	}
	return w, r.err
}

// unsupported says why a write cannot honour a key that is set, or returns "".
func (r *reader) unsupported(key string) string {
	switch {
	case key == "write.format.default" && r.word(key) != "parquet":
		return "Nilas writes only Parquet, not " + r.word(key)
	case key == encryptionKey:
		return "Nilas does not encrypt files"
	case key == "write.location-provider.impl":
		return "Nilas cannot run a Java location provider"
	}
	return ""
}

// codec returns the codec to write with. Parquet has deprecated lz4, whose framing readers disagree on, for lz4_raw.
func (r *reader) codec() string {
	name := r.word("write.parquet.compression-codec")
	return cmp.Or(map[string]string{"none": "uncompressed", "lz4": "lz4_raw"}[name], name)
}

func (r *reader) level(codec string) *int {
	const key = "write.parquet.compression-level"
	bounds, hasLevels := map[string][2]int{"zstd": {-131072, 22}, "gzip": {-1, 9}, "brotli": {0, 11}}[codec]
	if r.text(key) == "" || !hasLevels {
		return nil
	}
	level := int(r.number(key))
	if level < bounds[0] || level > bounds[1] {
		r.fail(errs.Invalid("table property %s is %d, but %s takes %d to %d", key, level, codec, bounds[0], bounds[1]))
	}
	return &level
}

// FilePath returns where a new data file goes, as Java lays files out. partitionPath may be empty.
func (w Write) FilePath(tableLocation, partitionPath, name string) string {
	tableLocation = strings.TrimRight(tableLocation, "/")
	dir := strings.TrimRight(store.Resolve(tableLocation+"/", cmp.Or(w.dataPath, "data")), "/")
	if partitionPath != "" && (w.partitionedPath || !w.hashedPaths) {
		name = partitionPath + "/" + name
	}
	if !w.hashedPaths {
		return dir + "/" + name
	}
	// Twenty bits of a hash spread the files over an object store's key ranges.
	h := murmur3.StringSum32(name)
	dir += fmt.Sprintf("/%04b/%04b/%04b/%08b", h>>16&15, h>>12&15, h>>8&15, h&255)
	switch {
	case !strings.HasPrefix(dir, tableLocation):
		levels := strings.Split(tableLocation, "/")
		return dir + "/" + strings.Join(levels[max(len(levels)-2, 0):], "/") + "/" + name
	case w.partitionedPath:
		return dir + "/" + name
	}
	return dir + "-" + name
}

// BloomRates returns, by id, the share of false positives of each column that gets a Bloom filter. As in Java, a boolean
// column gets none.
func (w Write) BloomRates(sc *iceberg.Schema) map[int]float64 {
	rates := map[int]float64{}
	for c := range schema.Columns(sc) {
		kind := schema.KindOf(c.Type)
		if rate, ok := w.bloomRates[strings.Join(c.Path, ".")]; ok && kind != schema.Other && kind != schema.Boolean {
			rates[c.ID] = rate
		}
	}
	return rates
}

// Metrics says what a manifest records of a column. The zero value records nothing.
type Metrics struct {
	// Counts asks for the value, null and NaN counts.
	Counts bool
	// Bounds asks for lower and upper bounds, cut to Width unless that is 0; see schema.TruncateLower.
	Bounds bool
	Width  int
	// Withheld keeps the column's bounds out of the Parquet footer and the page index too.
	Withheld bool
}

func checkMetrics(text string) error {
	_, err := parseMetrics(text)
	return err
}

func parseMetrics(text string) (Metrics, error) {
	switch text = strings.ToLower(text); text {
	case "none":
		return Metrics{}, nil
	case "counts":
		return Metrics{Counts: true}, nil
	case "full":
		return Metrics{Counts: true, Bounds: true}, nil
	}
	width, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(text, "truncate("), ")"), 10, 32)
	if width < 1 || text != fmt.Sprintf("truncate(%d)", width) {
		return Metrics{}, errors.New("must be none, counts, truncate(N) or full")
	}
	return Metrics{Counts: true, Bounds: true, Width: int(width)}, nil
}

// Metrics returns the mode of every primitive column by id. As in Java, only the first columns of a wide table have
// metrics unless the table sets a default, and sort columns have bounds unless a property names them. So do cluster
// columns, and theirs are long enough to tell strings with a common prefix apart. Columns inside a list or map have none:
// their counts are not counts of rows. Variants, geometries and geographies have counts at most.
func (w Write) Metrics(sc *iceberg.Schema, order schema.SortOrder) map[int]Metrics {
	var columns []schema.Column
	for c := range schema.Columns(sc) {
		if _, nested := c.Type.(iceberg.NestedType); !nested && !c.Repeated {
			columns = append(columns, c)
		}
	}
	slices.SortStableFunc(columns, func(a, b schema.Column) int { return len(a.Path) - len(b.Path) })
	modes := make(map[int]Metrics, len(columns))
	clustered, _ := schema.ParseClusterBy(w.clusterBy, sc) // only compaction has to refuse a wrong list
	for i, c := range columns {
		var mode Metrics
		if w.metricsColumns < 0 || i < w.metricsColumns {
			mode = w.metrics
		}
		sorted := slices.ContainsFunc(order.Fields, func(f schema.SortField) bool {
			return f.SourceID == c.ID && f.Transform.PreservesOrder()
		})
		if sorted && !mode.Bounds {
			mode = Metrics{Counts: true, Bounds: true, Width: 16}
		}
		if whole := mode.Bounds && mode.Width == 0; !whole && slices.Contains(clustered.SourceIDs(), c.ID) {
			mode = Metrics{Counts: true, Bounds: true, Width: max(mode.Width, schema.ClusterWidth)}
		}
		if own, ok := w.columnMetrics[strings.Join(c.Path, ".")]; ok {
			mode = own
		}
		if schema.IsOpaque(c.Type) {
			mode = Metrics{Counts: mode.Counts}
		}
		modes[c.ID] = mode
	}
	for c := range schema.Columns(sc) {
		if w.withoutStats[strings.Join(c.Path, ".")] {
			modes[c.ID] = Metrics{Counts: modes[c.ID].Counts, Withheld: true}
		}
	}
	return modes
}
