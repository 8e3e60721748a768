package compact

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// Version is that of the JSON of tasks and results, and of the row maps that results name. It rises when an older
// reader would do wrong by ignoring something new.
const Version = 1

const taskKind, resultKind = "task", "result"

var printedBy = map[string]string{taskKind: "compact --write-plan", resultKind: "task run"}

// DecodeTask reads a task that comes from another process.
func DecodeTask(data []byte) (*Task, error) {
	t := new(Task)
	return t, decode(data, taskKind, t)
}

// DecodeResult reads a result that comes from another process.
func DecodeResult(data []byte) (*Result, error) {
	r := new(Result)
	return r, decode(data, resultKind, r)
}

func decode(data []byte, kind string, into interface{ check() error }) error {
	// Kind and version are checked first, since the other fields may have any form in another version.
	var front struct {
		Kind    string `json:"kind"`
		Version int    `json:"version"`
	}
	err := json.Unmarshal(data, &front)
	switch {
	case err != nil:
	case front.Kind != kind && printedBy[front.Kind] != "":
		err = fmt.Errorf("it is a %s", front.Kind)
	case front.Kind != kind:
		err = fmt.Errorf(`its "kind" is not %q`, kind)
	case front.Version != Version:
		return errs.Unsupported("the %s has version %d, and this Nilas knows version %d: plan, run and commit with one release", kind, front.Version, Version)
	default:
		if err = json.Unmarshal(data, into); err == nil {
			err = into.check()
		}
	}
	if err != nil {
		return errs.Invalid("this is not a %s: %w; pass whole lines, as nilas %s writes them", kind, err, printedBy[kind])
	}
	return nil
}

func (h *Header) check() error {
	switch {
	case h.PlanID == "" || h.TableUUID == "" || h.FormatVersion < 1 || h.SequenceNumber < 0:
		return errors.New("it does not say which plan and table it belongs to")
	case h.ID < 0 || h.ID >= h.Tasks:
		return fmt.Errorf("it has the number %d among %d tasks", h.ID, h.Tasks)
	}
	return nil
}

func (t *Task) check() error {
	if err := t.Header.check(); err != nil {
		return err
	}
	if t.Location == "" || len(t.Sources) == 0 {
		return errors.New("it lacks a location or inputs")
	}
	for _, s := range t.Sources {
		if err := s.Split.Validate(); err != nil {
			return err
		}
		if s.Split.Table == nil || len(s.Split.Files) == 0 || len(s.Hints) != len(s.Split.Files) {
			return errors.New("it does not describe all its inputs")
		}
	}
	if types := schema.PartitionTypes(t.Spec, t.columns()); !t.Repartition {
		// A field of an older spec has no type once its column has been dropped.
		fits := func(v schema.Value, typ iceberg.Type) bool { return v == nil || typ == nil || schema.Valid(typ, v) }
		if !slices.EqualFunc(t.Partition, types, fits) {
			return errors.New("its partition does not fit its spec")
		}
	}
	return checkInputs(t.inputs())
}

func checkInputs(inputs []Input) error {
	seen := map[string]bool{}
	for i := range inputs {
		f := &inputs[i]
		switch {
		case f.Path == "" || f.Rows < 0 || f.Content != iceberg.EntryContentData:
			return errors.New("an input is not a data file with a path and a row count")
		case seen[f.Path]:
			return fmt.Errorf("it has the input %s twice", f.Path)
		}
		seen[f.Path] = true
	}
	return nil
}

func (r *Result) check() error {
	if err := r.Header.check(); err != nil {
		return err
	}
	var rows int64
	for i := range r.Outputs {
		f := &r.Outputs[i]
		if rows += f.Rows; f.Path == "" || f.Rows <= 0 || f.Content != iceberg.EntryContentData {
			return errors.New("an output is not a data file with a path and a row count")
		}
	}
	switch {
	case len(r.Inputs) == 0 || r.Outputs == nil:
		return errors.New("it lacks its inputs or outputs")
	case rows != r.Rows:
		return fmt.Errorf("its outputs have %d of the %d rows that were written", rows, r.Rows)
	}
	return checkInputs(r.Inputs)
}
