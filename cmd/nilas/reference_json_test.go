package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

const jsonIntro = `# JSON keys

'make docs' generates this page from the report types and their comments. [Commands](commands.md#json) says when '--json'
prints an object. A key marked † is left out where it does not apply. Indented keys belong to the object, or to each
element of the list, that is named above them.
`

// jsonSection is the keys of some structs. Other sections link to the first struct instead of repeating its keys.
type jsonSection struct {
	title, intro string
	objects      []any
}

var jsonSections = []jsonSection{
	{"Common keys", "'add-files', 'delete' and 'register' print only these.", []any{nilas.Report{}, processCost{}}},
	{"Traffic", "Calls to the catalog and listings are not counted.", []any{nilas.IO{}}},
	{"Definition", "", []any{nilas.Definition{}}},
	{"Failure", "A 'compact', 'task commit' or 'erase' that is partly done adds its report, as does a 'verify' that found damage.", []any{failureKeys{}}},
	{"create", "", []any{nilas.Report{}, createKeys{}}},
	{"ingest", "'rows_skipped' is always present.", []any{nilas.IngestReport{}}},
	{"upsert", "'replicate' prints the same keys.", []any{nilas.UpsertReport{}}},
	{"update", "", []any{nilas.UpdateReport{}}},
	{"backfill", "", []any{nilas.BackfillReport{}}},
	{"erase", "", []any{nilas.EraseReport{}}},
	{"scan", "'scan --count', 'scan -o' and 'changes -o' print these. 'splits' and 'task run' print [stored formats](formats.md).", []any{nilas.ExportReport{}, processCost{}}},
	{"scan --explain", "", []any{nilas.Explanation{}}},
	{"export", "", []any{nilas.ExportDirReport{}, processCost{}}},
	{"inspect", "", []any{nilas.Health{}, inspectKeys{}, processCost{}}},
	{"inspect files", "'files' is a list of these objects.", []any{nilas.FileInfo{}}},
	{"inspect manifests", "'manifests' is a list of these objects.", []any{nilas.ManifestInfo{}}},
	{"inspect snapshots", "'snapshots' is a list of these objects.", []any{nilas.SnapshotInfo{}}},
	{"inspect refs", "'refs' is a list of these objects.", []any{nilas.RefInfo{}}},
	{"inspect partitions", "'partitions' is a list of these objects.", []any{nilas.PartitionInfo{}}},
	{"maintain", "", []any{nilas.MaintainReport{}, maintainKeys{}}},
	{"compact", "", []any{nilas.Report{}, nilas.CompactionPlan{}, planKeys{}}},
	{"task commit", "", []any{nilas.CommitTasksReport{}}},
	{"rewrite-manifests", "", []any{nilas.RewriteManifestsReport{}}},
	{"expire", "", []any{nilas.ExpireReport{}}},
	{"orphans", "", []any{nilas.OrphansReport{}, orphansKeys{}}},
	{"verify", "", []any{nilas.VerifyReport{}, processCost{}}},
	{"tables", "", []any{tablesKeys{}}},
	{"alter", "", []any{nilas.AlterReport{}}},
	{"rollback", "", []any{nilas.RollbackReport{}}},
	{"tag", "", []any{nilas.TagReport{}}},
	{"branch", "", []any{nilas.BranchReport{}}},
	{"publish", "", []any{nilas.PublishReport{}}},
	{"rename", "", []any{nilas.RenameReport{}}},
	{"relocate", "'tables' is a list of these objects, which have no 'peak_memory_bytes'.", []any{nilas.RelocateReport{}}},
	{"drop", "", []any{nilas.DropReport{}}},
	{"demo", "", []any{demo{}}},
	{"version", "", []any{versionKeys{}}},
}

func (s jsonSection) link() string {
	return fmt.Sprintf("[%s](#%s)", s.title, strings.ToLower(strings.ReplaceAll(s.title, " ", "-")))
}

// sectionOf returns the section that has the keys of a struct, if one does.
func sectionOf(object reflect.Type) (jsonSection, bool) {
	for _, s := range jsonSections {
		if reflect.TypeOf(s.objects[0]) == object {
			return s, true
		}
	}
	return jsonSection{}, false
}

type jsonWriter struct {
	strings.Builder
	t *testing.T
	// comments has the comments of the types by name, and of their fields as "Type.Field".
	comments map[string]string
	// title names the section that is being written.
	title string
}

func jsonPage(t *testing.T, root *cobra.Command) string {
	w := jsonWriter{t: t, comments: commentsOf(t, "*.go", "../../*.go")}
	w.WriteString(backticks(jsonIntro))
	for _, s := range jsonSections {
		first := reflect.TypeOf(s.objects[0])
		_, details, _ := strings.Cut(w.comments[first.Name()], ". ") // The first sentence is about the Go type.
		writeHeading(&w.Builder, s.title, strings.TrimSpace(backticks(s.intro)+" "+inJSONTerms(details, first)))
		w.WriteString("\n")
		w.title = s.title
		for _, object := range s.objects {
			w.writeKeys(reflect.TypeOf(object), "")
		}
	}
	for _, cmd := range listed(root) {
		if name := commandName(cmd); !cmd.HasSubCommands() && !strings.HasPrefix(name, "completion") {
			assert.Regexp(t, "## "+name+"\n|`"+name+"[` ]", w.String(), "jsonSections lacks a command")
		}
	}
	return w.String()
}

// writeKeys lists the comments of a struct's fields. A field without a comment has to be named in the one before it.
func (w *jsonWriter) writeKeys(object reflect.Type, indent string) {
	if s, ok := sectionOf(object); ok && s.title != w.title {
		fmt.Fprintf(w, "%s- The keys under %s.\n", indent, s.link())
		return
	}
	var comment string
	for f := range object.Fields() {
		if f.Anonymous {
			w.writeKeys(f.Type, indent)
		}
		if jsonKey(f) == "" {
			continue
		}
		if own := w.comments[object.Name()+"."+f.Name]; own != "" {
			comment = own
			fmt.Fprintf(w, "%s- %s\n", indent, inJSONTerms(comment, object))
		}
		assert.Regexp(w.t, `\b`+f.Name+`\b`, comment, "%s.%s needs a comment for docs/json.md", object.Name(), f.Name)
		inner := f.Type
		if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			w.writeKeys(inner, indent+"  ")
		}
	}
}

func jsonKey(f reflect.StructField) string {
	key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return strings.TrimPrefix(key, "-")
}

var goName = regexp.MustCompile(`\b[A-Z]\w*(\.[A-Z]\w*)?|\bnil\b`)

// inJSONTerms replaces the Go names in a comment by keys and flags.
func inJSONTerms(comment string, object reflect.Type) string {
	return goName.ReplaceAllStringFunc(markdown(comment), func(name string) string {
		switch f, _ := object.FieldByName(name); {
		case strings.Contains(f.Tag.Get("json"), ",omit"):
			return "`" + jsonKey(f) + "`†"
		case jsonKey(f) != "":
			return "`" + jsonKey(f) + "`"
		case strings.Contains(name, "Options."):
			return "`" + flagFor(name) + "`"
		case name == "nil":
			return "null"
		}
		return name
	})
}

// commentsOf returns the comments of the structs in some Go files, and of their fields, each on one line.
func commentsOf(t *testing.T, patterns ...string) map[string]string {
	comments := map[string]string{}
	note := func(name string, c *ast.CommentGroup) { comments[name] = strings.Join(strings.Fields(c.Text()), " ") }
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			require.NoError(t, err)
			for _, decl := range file.Decls {
				if d, ok := decl.(*ast.GenDecl); ok && d.Tok == token.TYPE {
					spec := d.Specs[0].(*ast.TypeSpec)
					if s, ok := spec.Type.(*ast.StructType); ok {
						note(spec.Name.Name, d.Doc)
						for _, f := range s.Fields.List {
							for _, name := range f.Names {
								note(spec.Name.Name+"."+name.Name, f.Doc)
							}
						}
					}
				}
			}
		}
	}
	return comments
}
