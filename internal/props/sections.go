package props

import "math"

// Setting is a table property. Meaning is Markdown, from which "make docs" generates docs/properties.md.
type Setting struct {
	// Key ends in a dot if it is a prefix, which a name follows.
	Key, Default string
	// check is nil if any value will do.
	check   func(string) error
	Meaning string
}

// Section is the settings of one topic.
type Section struct {
	Title, Intro string
	Settings     []Setting
}

// Sections declares every property that Nilas knows.
var Sections = []Section{
	{"Data files", "", []Setting{
		{"write.target-file-size-bytes", "536870912", positive, "The size at which a data file is closed."},
		{RowCapKey, "", positive, "The most rows in a file from `ingest` or `upsert`. Compaction ignores it."},
		{CompactRowCapKey, "", positive, "The most rows in a file from `compact`."},
		{ClusterByKey, "", nil, "The columns that compaction [clusters](compaction.md#clustering) rows by."},
		{"nilas.column-order", "sort-first", oneOf("sort-first", "schema"),
			"The order of the columns inside the files of a sorted table. `schema` keeps the table's order."},
		{"write.parquet.row-group-size-bytes", "134217728", smallSize, "The size at which a row group is closed."},
		{"write.parquet.page-size-bytes", "1048576", smallSize, "The size at which a page is closed, before compression."},
		{"write.parquet.page-row-limit", "20000", smallSize, "The most rows in a page."},
		{"write.parquet.dict-size-bytes", "2097152", smallSize, "The size at which a column gives up its dictionary."},
		{"write.parquet.compression-codec", "zstd", codecs,
			"`zstd`, `snappy`, `gzip`, `brotli`, `lz4_raw` (also written for `lz4`), or `uncompressed` (also `none`). " +
				"New tables store this property, as in Java."},
		{"write.parquet.compression-level", "", between(-131072, 22), "The level for `zstd`, `gzip` and `brotli`."},
		{statsPrefix, "true", boolean,
			"`false` keeps the column's bounds out of footers, page indexes and manifests, so filters on it skip " +
				"nothing. Null counts stay."},
		{bloomPrefix, "false", boolean,
			"Gives each row group a Bloom filter of the column, by which `=` and `IN` [skip it](reading.md#pruning). " +
				"It pays for ids that are not sort keys."},
		{bloomRatePrefix, "0.01", fraction, "The Bloom filter's share of false positives."},
		{"write.parquet.bloom-filter-max-bytes", "1048576", smallSize,
			"The most bytes in one Bloom filter. The defaults leave room for about 800,000 distinct values."},
		{DataPathKey, "", nil,
			"Where data files go instead of `data`. A relative path lies below the table's location."},
		{"write.folder-storage.path", "", nil, "An older name for `write.data.path`."},
		{"write.object-storage.path", "", nil, "An older name for `write.data.path`, read only with hashed directories."},
		{"write.object-storage.enabled", "false", boolean, "Spreads data files over hashed directories."},
		{"write.object-storage.partitioned-paths", "true", boolean, "Keeps partition directories below the hashed ones."},
		{"write.metadata.metrics.default", "truncate(16)", checkMetrics,
			"What manifests record of a column: `none`, `counts`, `truncate(N)` or `full`. Sort columns always get " +
				"bounds, and cluster columns get at least `truncate(256)`."},
		{metricsPrefix, "", checkMetrics, "What manifests record of one column. It wins over all other rules."},
		{"write.metadata.metrics.max-inferred-column-defaults", "100", count,
			"How many columns get metrics while `write.metadata.metrics.default` is not set."},
	}},

	{"Upserts and deletes", "Position delete files take the `write.parquet.*` settings, unless `write.delete.parquet.*` gives others.", []Setting{
		{MergeEngineKey, Deduplicate, oneOf(Deduplicate, FirstRow, PartialUpdate, Aggregation),
			"The [merge engine](upsert.md#merge-engines), which combines the versions of a row in an upsert."},
		{SequenceFieldKey, "", nil, "The column that says [which version of a row is newer](upsert.md#the-sequence-field)."},
		{aggregatePrefix, LastNonNull, oneOf(Sum, Min, Max, First, Last, LastNonNull),
			"The column's [function](upsert.md#merge-engines) under the `aggregation` engine."},
		{TombstonesKey, CheckTombstones, oneOf(CheckTombstones, TrustTombstones, SkipTombstones),
			"What an upsert of plain messages does with [tombstones](kafka.md#tombstones)."},
		{SourceTablesKey, "", nil,
			"The [source tables](debezium.md#one-source-table) whose change events the table takes. Without it, the " +
				"table takes the first one that it sees."},
		{ReplicaIdentityKey, "", nil,
			"`full`, or the columns that the source [logs of an old row](debezium.md#old-rows-from-postgresql)."},
		{DeleteModeKey, "copy-on-write", rowMode,
			"`merge-on-read` makes [`delete`](deleting.md) write delete files instead of rewriting data files."},
		{UpdateModeKey, "copy-on-write", rowMode,
			"`merge-on-read` lets [`update`](updating.md#what-is-written) write delete files and only the changed rows."},
		{"write.delete.target-file-size-bytes", "67108864", positive,
			"A position delete file holds one position for every 8 of these bytes. A file of deletion vectors ends " +
				"at this size or at 16 MiB."},
	}},

	{"Reading", "", []Setting{
		{"read.split.target-size", "134217728", positive, "The size that [splits](reading.md#splits) are filled to by default."},
		{"read.split.open-file-cost", "4194304", natural, "The least that a file counts for in a split, by default."},
	}},

	{"Commits and metadata", "", []Setting{
		{"commit.retry.num-retries", "1000", count,
			"The attempts after the first. Java's default of 4 is too few for a handful of busy writers."},
		{"commit.retry.min-wait-ms", "20", millis,
			"The first wait is between this and twice this, and waits double with each attempt. Java's default is 100."},
		{"commit.retry.max-wait-ms", "2000", millis, "The longest wait. Java's default is 60000."},
		{"commit.retry.total-timeout-ms", "1800000", millis, "No attempt follows one that ends later than this."},
		{"commit.status-check.num-retries", "3", count,
			"How many more times Nilas looks for a commit whose [reply was lost](commits.md#lost-replies)."},
		{"commit.status-check.min-wait-ms", "1000", millis, "The first wait between two looks. Waits double."},
		{"commit.status-check.max-wait-ms", "60000", millis, "The longest wait between two looks."},
		{"commit.status-check.total-timeout-ms", "1800000", millis, "The time limit for all looks."},
		{"commit.manifest-merge.enabled", "true", boolean, "Commits [merge](commits.md#merging) small manifests."},
		{"commit.manifest.target-size-bytes", "8388608", positive, "The size that manifests are merged to."},
		{"commit.manifest.min-count-to-merge", "100", count, "How many of the newest manifests must wait before they are merged."},
		{MetadataPathKey, "", nil,
			"Where metadata files go instead of `metadata`. A relative path lies below the table's location."},
		{MetadataCodecKey, "none", oneOf("none", "gzip"), "`gzip` compresses the `metadata.json` files."},
		{PreviousVersionsKey, "100", count, "How many earlier `metadata.json` files the table's log keeps."},
		{DeleteOldMetadataKey, "false", boolean,
			"Deletes the `metadata.json` files that drop out of the log, unless `gc.enabled` is `false`. Nilas sets " +
				"it to `true` on the tables that it creates."},
		{"write.summary.partition-limit", "0", count,
			"A commit that changes at most this many partitions gives figures for each in its summary."},
	}},

	{"Maintenance", "", []Setting{
		{MaintainKey, "true", boolean, "`false` makes [`maintain`](maintenance.md#maintain) skip the table."},
		{"gc.enabled", "true", boolean, "`false` marks a table whose files are shared and must not be deleted."},
		{SnapshotAgeKey, "432000000", natural, "The age at which a snapshot may [expire](cleanup.md#expire)."},
		{"history.expire.min-snapshots-to-keep", "1", smallSize, "How many snapshots each branch keeps, however old."},
		{"history.expire.max-ref-age-ms", "", positive,
			"The age at which a tag, or a branch other than `main`, is removed. Without it they are kept for good."},
		{KeepFlinkKey, "true", boolean, "`false` lets the snapshots expire that a [Flink job](cleanup.md#flink) resumes from."},
	}},

	{"Set by Nilas", "A branch keeps its [own state](formats.md#branches) in keys that end in `@BRANCH`.", []Setting{
		{CheckpointKey, "", nil, "The [offsets and idempotency keys](formats.md#offsets-and-idempotency-keys) of loads."},
		{BackfillPrefix, "", nil, "An [unfinished backfill](formats.md#unfinished-backfills)."},
		{RetypedKey, "", checkRetypes, "The columns that were [retyped](formats.md#retyped-columns)."},
		{UnsweptKey, "", nil, "Marks an [expiry](cleanup.md#expire) that has files left to delete."},
		{DefaultsKey, "", nil,
			"The [defaults](debezium.md#when-the-source-table-is-altered) for change events from before a column was added, and for [Avro records](kafka.md#avro) that lack a field."},
		{WidenedKey, "", nil, "The columns that a source has [widened](debezium.md#types) from `real` to `double precision`."},
		{KeyedTopicsKey, "", nil, "Which topics are keyed by the table's key, so that their [tombstones](kafka.md#tombstones) remove rows."},
		{SharedTopicsKey, "", nil, "How many tables a [shared topic](replicate.md#several-tables-in-one-topic) feeds, so that a dropped one is noticed."},
		{EarlyTruncatesKey, "", nil, "The truncates in a [shared topic](replicate.md#several-tables-in-one-topic) that wait for their tables' first rows."},
		{NameMappingKey, "", nil, "The field ids of the columns in [adopted files](loading.md#adopting-parquet-files), by name."},
	}},

	{"Settings for other engines", "Nilas checks these values, but they do not change what it does.", []Setting{
		{"write.parquet.page-version", "v1", oneOf("v1", "v2"), "Nilas writes version 1 pages, which every reader takes."},
		{bloomValuesPrefix, "", positive, "Nilas sizes a Bloom filter by the values that it meets."},
		{"write.delete.granularity", "file", oneOf("file", "partition"), "Nilas writes position deletes for each data file."},
		{"write.merge.mode", "copy-on-write", rowMode, "An upsert never rewrites a data file."},
		{"write.delete.isolation-level", "serializable", isolation, "See [Conflicts](commits.md#conflicts) for what Nilas does."},
		{"write.update.isolation-level", "serializable", isolation, "See [Conflicts](commits.md#conflicts) for what Nilas does."},
		{"write.merge.isolation-level", "serializable", isolation, "See [Conflicts](commits.md#conflicts) for what Nilas does."},
		{"write.distribution-mode", "", spreading, "How Spark and Flink deal rows out to their writers."},
		{"read.split.planning-lookback", "10", smallSize, "How many splits Java fills at a time."},
	}},

	{"Refused settings", "A write fails at once on a setting that it cannot honour.", []Setting{
		{"write.format.default", "parquet", formats, "Any other format is refused."},
		{"write.delete.format.default", "", formats,
			"In format version 2, a write that needs delete files refuses any format but `parquet`."},
		{encryptionKey, "", nil, "Nilas does not encrypt files."},
		{"write.location-provider.impl", "", nil, "Nilas cannot run a Java class."},
	}},
}

var (
	boolean   = oneOf("true", "false")
	positive  = between(1, math.MaxInt64)
	natural   = between(0, math.MaxInt64)
	smallSize = between(1, math.MaxInt32)
	count     = between(0, math.MaxInt32)
	millis    = between(0, math.MaxInt32)
	rowMode   = oneOf("copy-on-write", "merge-on-read")
	isolation = oneOf("serializable", "snapshot")
	spreading = oneOf("none", "hash", "range")
	formats   = oneOf("parquet", "orc", "avro")
	codecs    = oneOf("zstd", "snappy", "gzip", "brotli", "lz4_raw", "lz4", "uncompressed", "none")
)

func checkRetypes(text string) error {
	_, err := parseRetypes(text)
	return err
}
