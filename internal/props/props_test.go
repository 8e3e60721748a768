package props

import (
	"errors"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

func TestDefaults(t *testing.T) {
	for key, s := range known {
		if s.Default != "" {
			require.NoError(t, Validate(iceberg.Properties{key: s.Default}))
		}
	}
	w, err := ForWrite(nil)
	require.NoError(t, err)
	assert.Equal(t, []int64{512 << 20, 128 << 20, 0, 0}, []int64{w.TargetFileSize, w.RowGroupSize, w.RowCap, w.CompactRowCap})
	assert.Equal(t, []int{1 << 20, 20000, 2 << 20}, []int{w.PageSize, w.PageRowLimit, w.DictSize})
	assert.Equal(t, "zstd", w.Codec)
	assert.Nil(t, w.Level)
	assert.True(t, w.SortFirst)

	s, err := ForSplit(nil)
	require.NoError(t, err)
	assert.Equal(t, Split{128 << 20, 4 << 20}, s)

	c, err := ForCommit(ForNewTable(iceberg.Properties{"commit.retry.num-retries": "0"}))
	require.NoError(t, err)
	assert.Equal(t, Retry{0, 20 * time.Millisecond, 2 * time.Second, 30 * time.Minute}, c.Retry)
	assert.True(t, c.MergeManifests && c.DeleteOldMetadata && c.GC)
}

func TestValidateRefusesWrongValuesAndNearMisses(t *testing.T) {
	for _, c := range [][3]string{
		{RowCapKey, "0", "must be a positive whole number"},
		{RowCapKey, "-1", "positive"},
		{RowCapKey, "", "positive"},
		{CompactRowCapKey, "1.5", "positive"},
		{"write.target-file-size-bytes", "512MiB", "write 536870912"},
		{"gc.enabled", "no", "one of true, false"},
		{"nilas.column-order", "alphabetical", "sort-first, schema"},
		{"write.metadata.metrics.column.a", "truncate(0)", "truncate(N)"},
		{"write.metadata.metrics.default", "16", "truncate(N)"},
		{"target-file-row-num", "5", "did you mean " + RowCapKey},
		{"write.target-row-num-per-files", "5", "did you mean " + RowCapKey},
		{"target-row-num-per-file", "5", "did you mean " + RowCapKey},
		{"Write.Target_File_Size_Bytes", "5", "did you mean write.target-file-size-bytes"},
		{"write.parquet.row-group-size", "5", "did you mean write.parquet.row-group-size-bytes"},
		{"nilas.turbo", "true", "is not known"},
		{"format-version", "3", "use FormatVersion"},
		{"uuid", "x", "reserved"},
		{NameMappingKey, "{", "not a name mapping"},
		{" ", "x", "no name"},
	} {
		err := Validate(iceberg.Properties{c[0]: c[1]})
		require.ErrorIs(t, err, errs.ErrInvalidInput, "%q", c)
		require.ErrorContains(t, err, c[2])
	}
}

func TestOtherKeysAreTheUsers(t *testing.T) {
	p := iceberg.Properties{
		"owner": "x", "comment": "", "cdc.enabled": "yes", "write.orc.compression-codec": "zlib", "write.avro.compression-level": "3",
		"write.delete.parquet.compression-codec": "gzip", "write.delete.distribution-mode": "hash", "write.wap.enabled": "true",
		"write.parquet.row-group-limit": "9", "write.parquet.compression-codec": "ZSTD",
	}
	require.NoError(t, Validate(p))
	assert.Empty(t, Warnings(p))
}

func TestAMisspeltKeyOnATableOnlyWarns(t *testing.T) {
	p := iceberg.Properties{"target-file-row-num": "5", "nilas.turbo": "true"}
	assert.Len(t, Warnings(p), 2)
	w, err := ForWrite(p)
	require.NoError(t, err)
	assert.Zero(t, w.RowCap)
}

func TestAWriteTakesOtherEnginesNamesForCodecs(t *testing.T) {
	for name, want := range map[string]string{"none": "uncompressed", "NONE": "uncompressed", "lz4": "lz4_raw", "gzip": "gzip"} {
		w, err := ForWrite(iceberg.Properties{"write.parquet.compression-codec": name, "write.parquet.page-version": "v2"})
		require.NoError(t, err)
		assert.Equal(t, want, w.Codec)
	}
}

func TestAWriteRefusesWhatItCannotHonour(t *testing.T) {
	for key, value := range map[string]string{
		"write.format.default": "orc", "encryption.key-id": "k", "write.location-provider.impl": "a.B",
	} {
		_, err := ForWrite(iceberg.Properties{key: value})
		require.ErrorIs(t, err, errors.ErrUnsupported, key)
		require.ErrorContains(t, err, key)
	}
	for _, p := range []iceberg.Properties{
		{RowCapKey: "0"},
		{metricsPrefix + "a": "most"},
		{"write.parquet.compression-codec": "gzip", "write.parquet.compression-level": "19"},
	} {
		_, err := ForWrite(p)
		require.ErrorIs(t, err, errs.ErrInvalidInput, "%v", p)
	}
	w, err := ForWrite(iceberg.Properties{"write.format.default": "PARQUET", bloomPrefix + "id": "false", "write.parquet.compression-level": "0"})
	require.NoError(t, err)
	assert.Equal(t, new(0), w.Level)
}

func TestAWrongCommitSettingKeepsItsDefault(t *testing.T) {
	c, err := ForCommit(iceberg.Properties{"commit.retry.num-retries": "many"})
	require.ErrorContains(t, err, `commit.retry.num-retries is "many"`)
	assert.Equal(t, 1000, c.Retry.Retries)
}

func TestMetricsModes(t *testing.T) {
	sc, err := schema.ParseSchema("s struct<x int>, a string, b string, c string, l list<int>")
	require.NoError(t, err)
	order, err := schema.ParseSortBy("c, bucket(4, b)", sc)
	require.NoError(t, err)
	const a, b, c, x = 2, 3, 4, 6
	counts, cut, full := Metrics{Counts: true}, Metrics{Counts: true, Bounds: true, Width: 16}, Metrics{Counts: true, Bounds: true, Width: 0}
	for _, test := range []struct {
		props iceberg.Properties
		want  map[int]Metrics
	}{
		{nil, map[int]Metrics{a: cut, b: cut, c: cut, x: cut}},
		{iceberg.Properties{"write.metadata.metrics.max-inferred-column-defaults": "1"}, map[int]Metrics{a: cut, b: {}, c: cut, x: {}}},
		{iceberg.Properties{"write.metadata.metrics.max-inferred-column-defaults": "1", "write.metadata.metrics.default": "counts"},
			map[int]Metrics{a: counts, b: counts, c: cut, x: counts}},
		{iceberg.Properties{metricsPrefix + "c": "none", metricsPrefix + "s.x": "Full", metricsPrefix + "a": "truncate(4)"},
			map[int]Metrics{a: {Counts: true, Bounds: true, Width: 4}, b: cut, c: {}, x: full}},
	} {
		w, err := ForWrite(test.props)
		require.NoError(t, err)
		assert.Equal(t, test.want, w.Metrics(sc, order))
		require.NoError(t, ValidateColumns(test.props, sc))
	}
	require.ErrorContains(t, ValidateColumns(iceberg.Properties{metricsPrefix + "z": "full"}, sc), `there is no column "z"`)
}

func TestFilePath(t *testing.T) {
	const hashed, hash = "write.object-storage.enabled", `[01]{4}/[01]{4}/[01]{4}/[01]{8}`
	for want, p := range map[string]iceberg.Properties{
		"s3://b/db/t/data/k=v/f":              nil,
		"s3://b/db/t/rows/k=v/f":              {"write.data.path": "rows"},
		"s3://other/k=v/f":                    {"write.data.path": "s3://other/"},
		"s3://b/db/t/data/" + hash + "/k=v/f": {hashed: "true"},
		"s3://b/db/t/data/" + hash + "-f":     {hashed: "true", "write.object-storage.partitioned-paths": "false"},
		"s3://other/" + hash + "/db/t/k=v/f":  {hashed: "true", "write.data.path": "s3://other"},
	} {
		w, err := ForWrite(p)
		require.NoError(t, err)
		assert.Regexp(t, "^"+want+"$", w.FilePath("s3://b/db/t/", "k=v", "f"))
	}
}

func TestAMisspeltSettingThatProtectsDataIsRefused(t *testing.T) {
	_, err := ForExpiry(iceberg.Properties{"history.expire.min-snapshot-to-keep": "100"})
	require.ErrorContains(t, err, "did you mean history.expire.min-snapshots-to-keep")
	require.ErrorContains(t, CheckUnencrypted(iceberg.Properties{"encryption.key_id": "k"}), "did you mean encryption.key-id")
	require.Error(t, CheckSpelling(iceberg.Properties{"gc.enable": "false"}, "gc."))
	require.NoError(t, CheckSpelling(iceberg.Properties{"gc.enable": "false", "gc.enabled": "true", "write.delete.mod": "x"}, "gc."))
}
