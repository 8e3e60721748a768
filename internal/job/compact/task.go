package compact

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Header is what a task and its result both say.
type Header struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	// ID counts from 0 among the plan's tasks.
	ID int `json:"task_id"`
	Basis
}

// Basis is what all tasks of a plan have in common: the version of the table that they were planned on.
type Basis struct {
	PlanID string `json:"plan_id"`
	Tasks  int    `json:"tasks"`
	// Table is for people. A table that has been renamed is known by its UUID.
	Table          string `json:"table"`
	TableUUID      string `json:"table_uuid"`
	FormatVersion  int    `json:"format_version"`
	SnapshotID     int64  `json:"snapshot_id,string"`
	SequenceNumber int64  `json:"sequence_number"`
	NextRowID      int64  `json:"next_row_id,omitempty"`
	// Branch is empty for main.
	Branch string `json:"branch,omitempty"`
	// OneCommit is set if the results that miss the plan's first commit cannot be committed: see Plan.GivesRowIDs.
	OneCommit bool `json:"one_commit,omitempty"`
}

// Task is everything that it takes to rewrite a group, except for an endpoint and credentials. It holds no secret.
type Task struct {
	Header
	// TotalSize and FileCount describe the inputs, for schedulers.
	TotalSize int64 `json:"total_size"`
	FileCount int   `json:"file_count"`

	Location   string             `json:"location"`
	Properties iceberg.Properties `json:"properties"`
	Order      schema.SortOrder   `json:"sort_order"`
	Storage    catalog.Storage    `json:"storage,omitzero"`
	// Spec and Partition are the outputs'. With Repartition, each row goes where the spec puts it.
	Spec        iceberg.PartitionSpec `json:"spec"`
	Partition   schema.Partition      `json:"partition,omitempty"`
	Repartition bool                  `json:"repartition,omitempty"`
	// CopyPages is merge.Task's.
	CopyPages bool `json:"copy_pages,omitempty"`
	// Sources list the inputs, by partition.
	Sources []Source `json:"sources"`
}

// Source is the inputs of one partition.
type Source struct {
	SpecID    int              `json:"spec_id"`
	Partition schema.Partition `json:"partition,omitempty"`
	// Split has them whole, and Hints one for each.
	Split scan.Split `json:"split"`
	Hints []Hint     `json:"hints"`
}

// Hint is what a manifest says of an input beyond what reading it takes. Its fields are merge.File's.
type Hint struct {
	Sorted bool               `json:"sorted,omitempty"`
	Bounds schema.ColumnStats `json:"bounds,omitzero"`
	Groups int                `json:"row_groups,omitempty"`
}

// Result is what a task wrote, and everything else that it takes to commit that.
type Result struct {
	Header
	Inputs []Input `json:"inputs"`
	// Outputs are in the order that the row map knows them in, and have Rows rows.
	Outputs []schema.DataFile `json:"outputs"`
	Rows    int64             `json:"rows"`
	// RowMap is the file that holds the row map. There is none without outputs, nor in format version 1.
	RowMap string `json:"row_map,omitempty"`
	// Encryption has the settings by which the server encrypted the outputs, unless that was left to the bucket.
	Encryption store.Settings `json:"encryption,omitempty"`

	// Decoded and Restarts are merge.Stats'.
	Decoded  int `json:"-"`
	Restarts int `json:"-"`
	// origin is the row map, while it is at hand.
	origin *rowmap.Rows
}

// Input is a file that a task has rewritten. It has no metrics.
type Input struct {
	schema.DataFile
	SequenceNumber int64 `json:"sequence_number"`
}

// Task returns the task of the group with an index.
func (p *Plan) Task(id int) (*Task, error) {
	g, m := &p.Groups[id], p.table.Metadata
	files, err := g.load()
	if err != nil {
		return nil, err
	}
	t := &Task{
		Header: Header{Kind: taskKind, Version: Version, ID: id, Basis: Basis{
			PlanID: p.ID, Tasks: len(p.Groups), Table: p.table.Name, TableUUID: m.TableUUID().String(), FormatVersion: m.Version(),
			SnapshotID: p.table.Snapshot.SnapshotID, SequenceNumber: p.table.Snapshot.SequenceNumber, NextRowID: m.NextRowID(),
			OneCommit: p.GivesRowIDs(), Branch: m.SideBranch(),
		}},
		TotalSize: g.Bytes, FileCount: g.Inputs,
		Location: m.Location(), Properties: p.target.Props, Order: m.SortOrder(), Spec: p.table.Spec(), Repartition: g.Repartition,
		Storage: p.storage, CopyPages: !slices.Contains(g.Reasons, All),
	}
	if !g.Repartition {
		t.Spec, t.Partition = *m.PartitionSpecByID(files[0].SpecID), files[0].Partition
	}
	query, err := p.table.Bind(scan.Selection{}, nil)
	if err != nil {
		return nil, err
	}
	for _, partition := range byPartition(files) {
		source, err := p.source(query, partition, t.CopyPages)
		if err != nil {
			return nil, err
		}
		t.Sources = append(t.Sources, source)
	}
	return t, nil
}

// load returns the group's files, oldest first.
func (g *Group) load() (files []*file, err error) {
	data, err := g.records.Bytes(new([]byte))
	for r := fileDecoder(data); len(r) > 0; {
		files = append(files, r.file())
	}
	return files, err
}

// byPartition keeps the order of the files, and lists partitions in the order of their first.
func byPartition(files []*file) (partitions [][]*file) {
	positions := map[manifest.PartitionID]int{}
	for _, f := range files {
		k := manifest.PartitionOf(&f.DataFile)
		i, ok := positions[k]
		if !ok {
			i, partitions = len(partitions), append(partitions, nil)
			positions[k] = i
		}
		partitions[i] = append(partitions[i], f)
	}
	return partitions
}

// source describes files of one partition. copyable says whether the merge may copy their row groups whole.
func (p *Plan) source(query *scan.Query, files []*file, copyable bool) (Source, error) {
	s := Source{SpecID: files[0].SpecID, Partition: files[0].Partition, Hints: make([]Hint, len(files))}
	// Splits share what describes the table and its delete files. That part is taken from a split of the first file
	// which is given the delete files of all.
	first := scan.Task{Entry: manifest.Entry{File: files[0].DataFile}}
	pieces, positions := make([]scan.File, len(files)), map[int]int{}
	for i, f := range files {
		pieces[i] = scan.File{Path: f.Path, Size: f.Size, Length: f.Size, Rows: f.Rows, Sequence: f.sequence, FirstRowID: f.FirstRowID}
		for _, n := range f.deletes {
			if _, ok := positions[n]; !ok {
				positions[n], first.Deletes = len(first.Deletes), append(first.Deletes, p.deletes[n])
			}
			pieces[i].Deletes = append(pieces[i].Deletes, positions[n])
		}
		hint := &s.Hints[i]
		hint.Sorted = f.SortOrderID != nil && *f.SortOrderID == p.target.Order.ID
		if len(f.Columns) > 0 {
			hint.Bounds = f.Columns[0]
		}
		if copyable {
			hint.Groups = f.groups
		}
	}
	one, err := p.table.Split(query, first)
	s.Split = scan.NewSplit(one.Partition, pieces)
	s.Split.Table = one.Table
	return s, err
}

func (t *Task) inputs() (inputs []Input) {
	for _, s := range t.Sources {
		for _, f := range s.Split.Files {
			inputs = append(inputs, Input{SequenceNumber: f.Sequence, DataFile: schema.DataFile{
				Path: f.Path, Format: iceberg.ParquetFile, SpecID: s.SpecID, Partition: s.Partition, Rows: f.Rows, Size: f.Size, FirstRowID: f.FirstRowID,
			}})
		}
	}
	return inputs
}
