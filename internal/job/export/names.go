package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
)

const (
	nullName = "__HIVE_DEFAULT_PARTITION__"
	// emptyName stands for an empty value, as Spark refuses a directory whose name ends in "=". No other value has this
	// name, since quotes are escaped. Readers take it for two quotes, so it serves only where the files keep the column.
	emptyName = "''"
	// longestLevel is the longest name that common file systems take.
	longestLevel = 255
	// special has what Hive escapes beside control characters, and what Windows allows in no name.
	special = "\"#%'*/:=?\\{}[]^<>|\x7f"
)

// dirOf returns the directory of a partition, such as "day=2026-01-02/city=New York/", or "" if there are no fields.
// Each level has one "=" and no slash, so no value can name another directory.
func (l *layout) dirOf(p schema.Partition) (dir string, err error) {
	for i, field := range l.spec.Fields() {
		if p[i] != nil && len(p[i]) == 0 && slices.ContainsFunc(l.named, func(f iceberg.NestedField) bool { return f.Name == field.Name }) {
			return "", errs.Invalid("the column %q is empty in some rows, and no directory name reads back as an empty value: "+
				"keep the column in the files by writing '%[1]s as %[1]s_dir' in {ExportDirOptions.PartitionBy}, or leave those rows out with {ExportDirOptions.Where}", field.Name)
		}
		level := l.level(i, l.text(i, p[i]))
		if len(level) > longestLevel {
			return "", errs.Invalid("the directory %.60s… would have a name of %d bytes, and the limit is %d: "+
				"partition by a truncate or a bucket of the values of %s", level, len(level), longestLevel, field.Name)
		}
		dir += level + "/"
	}
	return dir, nil
}

// text spells a value of field i. It is nil for null.
func (l *layout) text(i int, v schema.Value) *string {
	if v == nil {
		return nil
	}
	text := schema.FormatPartitionValue(l.spec.Field(i).Transform, l.types[i], v)
	if k := schema.KindOf(l.types[i]); k == schema.Timestamp || k == schema.TimestampNs {
		text = strings.Replace(text, "T", " ", 1) // Hive knows only SQL's form.
	}
	return &text
}

func (l *layout) level(i int, text *string) string {
	name, value := l.spec.Field(i).Name, nullName
	if text != nil {
		// Readers look for these words before they undo the escapes.
		word := *text == nullName || *text == "__DEFAULT_PARTITION__" || strings.EqualFold(*text, "null") || *text == `\N`
		value = cmp.Or(escape(*text, func(at int) bool { return word && at < 2 }), emptyName)
	}
	return escape(name, func(at int) bool { return at == 0 && name[0] == '.' }) + "=" + value
}

// escape writes as %XX the special bytes, those that also picks, and the spaces and the dot that some systems drop from
// the ends of a name. Valid UTF-8 stays as it is, since Hive and Spark take each escape for a whole character.
func escape(text string, also func(at int) bool) string {
	var b strings.Builder
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		last := at == len(text)-1
		if size == 1 && (r < ' ' || r == utf8.RuneError || strings.ContainsRune(special, r) || r == ' ' && (at == 0 || last) || r == '.' && last || also(at)) {
			fmt.Fprintf(&b, "%%%02X", text[at])
		} else {
			b.WriteString(text[at : at+size])
		}
		at += size
	}
	return b.String()
}

// respell returns the directory that dirOf gives the partition of a file, which another writer may have spelled in its own
// way. It reports false if the file's directories have other keys than the layout.
func (l *layout) respell(name string) (dir string, ok bool) {
	levels := source.PathLevels(name)
	if len(levels) != l.spec.NumFields() {
		return "", false
	}
	for i, field := range l.spec.Fields() {
		level := levels[len(levels)-1-i]
		if !strings.EqualFold(level.Name, field.Name) {
			return "", false
		}
		text := new(string(level.Text))
		if level.Text == nil {
			text = nil
		} else if strings.Contains("/"+name, "/"+l.level(i, new(""))+"/") {
			*text = ""
		}
		if _, identity := field.Transform.(iceberg.IdentityTransform); identity && text != nil && schema.KindOf(l.types[i]) != schema.String {
			if v, err := schema.ParseValue(l.types[i], *text, time.UTC); err == nil || level.MayBeNull() {
				text = l.text(i, v)
			}
		}
		dir += l.level(i, text) + "/"
	}
	return dir, true
}
