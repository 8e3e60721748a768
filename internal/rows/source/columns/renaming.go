package columns

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/errs"
)

// Ignored is the name that a Renaming gives to a column that is left out.
const Ignored = "\x00ignored"

// Renaming gives top-level input columns other names, or leaves them out. The zero value changes nothing.
//
// A rule names its column as written, or as #3 for the third. If a file has no column of exactly that name, letter
// case and surrounding spaces make no difference. All rules apply at once, so a=b and b=a swap two columns.
type Renaming []rule

type rule struct {
	// given is the column as the user wrote it, and from as the file does.
	given, from, to string
	// position counts from 1, and is 0 in a rule that goes by name.
	position int
	// exact means that another letter case is another column.
	exact bool
	used  *atomic.Bool
}

// NewRenaming checks the options that rename and ignore columns.
func NewRenaming(rename map[string]string, ignore []string) (Renaming, error) {
	var r Renaming
	add := func(from, to string) {
		next := rule{given: from, from: from, to: to, used: new(atomic.Bool)}
		if digits, ok := strings.CutPrefix(from, "#"); ok {
			n, _ := strconv.Atoi(digits)
			next.position = max(n, 0)
		}
		r = append(r, next)
	}
	for _, from := range slices.Sorted(maps.Keys(rename)) {
		to := strings.TrimSpace(rename[from])
		if to == "" {
			return nil, errs.Invalid("{InputOptions.Rename} gives the column %q no new name; to leave it out, use {InputOptions.Ignore}", from)
		}
		if slices.Contains(ignore, from) {
			return nil, errs.Invalid("{InputOptions.Rename} and {InputOptions.Ignore} both name the column %q", from)
		}
		add(from, to)
	}
	for _, from := range slices.Compact(slices.Sorted(slices.Values(ignore))) {
		add(from, Ignored)
	}
	return r, nil
}

// With returns a renaming with one more rule, for exactly one name, which the input need not have.
func (r Renaming) With(from, to string) Renaming {
	next := rule{given: from, from: from, to: to, exact: true, used: new(atomic.Bool)}
	next.used.Store(true)
	return append(slices.Clip(r), next)
}

// For returns the renaming of a file whose header, or whose first record, has these names.
func (r Renaming) For(names []string) Renaming {
	r = slices.Clone(r)
	for i := range r {
		rule := &r[i]
		switch alike := slices.IndexFunc(names, func(name string) bool { return Fold(name) == Fold(rule.from) }); {
		case slices.Contains(names, rule.from):
			rule.position, rule.exact = 0, true
		case rule.position > 0 && rule.position <= len(names):
			rule.from, rule.exact = names[rule.position-1], true
		case alike >= 0:
			rule.from = names[alike]
		}
	}
	return r
}

// Apply returns the new names of a file's columns.
func (r Renaming) Apply(names []string) []string {
	if len(r) == 0 {
		return names
	}
	r, names = r.For(names), slices.Clone(names)
	for i, name := range names {
		if to, ok := r.find(name, i+1); ok {
			names[i] = to
		}
	}
	return names
}

// ArrowFields returns the fields that r keeps, under their new names.
func (r Renaming) ArrowFields(fields []arrow.Field) []arrow.Field {
	return Renamed(r, fields, func(f *arrow.Field) *string { return &f.Name })
}

// Renamed returns copies of the fields that r keeps, under their new names. name points into a field.
func Renamed[F any](r Renaming, fields []F, name func(*F) *string) (kept []F) {
	names := make([]string, len(fields))
	for i := range fields {
		names[i] = *name(&fields[i])
	}
	for i, to := range r.Apply(names) {
		if to != Ignored {
			kept = append(kept, fields[i])
			*name(&kept[len(kept)-1]) = to
		}
	}
	return kept
}

// Key returns the new name of a record's key, and false if the key is left out.
func (r Renaming) Key(key []byte) ([]byte, bool) {
	if len(r) == 0 {
		return key, true
	}
	if to, ok := r.find(string(key), 0); ok {
		return []byte(to), to != Ignored
	}
	return key, true
}

// find prefers a rule for the column's position, which is 0 if it has none, then one for its exact name.
func (r Renaming) find(name string, position int) (to string, ok bool) {
	best, most := -1, 0
	for i := range r {
		rank := 0
		switch rule := &r[i]; {
		case rule.position > 0 && position > 0:
			if rule.position == position {
				rank = 3
			}
		case rule.from == name:
			rank = 2
		case !rule.exact && strings.EqualFold(strings.TrimSpace(rule.from), strings.TrimSpace(name)):
			rank = 1
		}
		if rank > most {
			best, most = i, rank
		}
	}
	if best < 0 {
		return "", false
	}
	if !r[best].used.Load() {
		r[best].used.Store(true)
	}
	return r[best].to, true
}

// ByPosition reports whether a rule is written as #N.
func (r Renaming) ByPosition() bool {
	return slices.ContainsFunc(r, func(rule rule) bool { return rule.position > 0 })
}

// Unused returns an error for the first rule that has met no column so far, or nil.
func (r Renaming) Unused() error {
	for _, rule := range r {
		if option := errs.Spell("{InputOptions.Rename}"); !rule.used.Load() {
			if rule.to == Ignored {
				option = errs.Spell("{InputOptions.Ignore}")
			}
			return errs.Invalid("%s names the column %q, which the input does not have", option, rule.given)
		}
	}
	return nil
}
