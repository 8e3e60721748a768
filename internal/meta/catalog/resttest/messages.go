package resttest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// requirement is the JSON of a metadata.Requirement.
type requirement struct {
	Type, Ref string
	text      string
}

func (r *requirement) UnmarshalJSON(text []byte) error {
	type fields requirement
	r.text = string(text)
	return json.Unmarshal(text, (*fields)(r))
}

// check refuses a requirement that is not among those which the table itself would send.
func check(m *metadata.Table, requirements []requirement) error {
	for _, r := range requirements {
		met, err := json.Marshal(m.RequireAll(r.Ref))
		if err != nil || !strings.Contains(string(met), r.text) {
			return fmt.Errorf("requirement failed: %s", r.text)
		}
	}
	return nil
}

var updateKinds = []metadata.Update{
	metadata.AssignUUID{}, metadata.UpgradeFormat{}, metadata.SetLocation{}, metadata.SetProperties{}, metadata.RemoveProperties{},
	metadata.AddSchema{}, metadata.SetCurrentSchema{}, metadata.AddSpec{}, metadata.SetDefaultSpec{},
	metadata.AddSortOrder{}, metadata.SetDefaultSortOrder{}, metadata.AddSnapshot{}, metadata.RemoveSnapshots{},
	metadata.SetRef{}, metadata.RemoveRef{}, metadata.SetStatistics{}, metadata.SetPartitionStatistics{},
	metadata.RemoveStatistics{}, metadata.RemovePartitionStatistics{},
}

func parseUpdates(messages []json.RawMessage) (updates []metadata.Update, _ error) {
	for _, message := range messages {
		var head struct{ Action string }
		err := json.Unmarshal(message, &head)
		kind := slices.IndexFunc(updateKinds, func(u metadata.Update) bool { return u.Action() == head.Action })
		if err != nil || kind < 0 {
			return nil, fmt.Errorf("unknown update %s", message)
		}
		update := reflect.New(reflect.TypeOf(updateKinds[kind]))
		if err := json.Unmarshal(message, update.Interface()); err != nil {
			return nil, err
		}
		updates = append(updates, update.Elem().Interface().(metadata.Update))
	}
	return updates, nil
}
