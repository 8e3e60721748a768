package nilas_test

import (
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// apiListing has a line for everything that has been exported. Lines are added by hand, and never changed or removed.
const apiListing = "testdata/api.txt"

func parseRoot(t *testing.T, tests bool) (files []*ast.File) {
	names, err := filepath.Glob("*.go")
	require.NoError(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") == tests {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
			require.NoError(t, err)
			files = append(files, file)
		}
	}
	return files
}

// spell writes a type without the names of parameters, which are free to change.
func spell(typ ast.Expr) string {
	ast.Inspect(typ, func(n ast.Node) bool {
		if list, ok := n.(*ast.FieldList); ok {
			var unnamed []*ast.Field
			for _, f := range list.List {
				unnamed = append(unnamed, slices.Repeat([]*ast.Field{{Type: f.Type}}, max(len(f.Names), 1))...)
			}
			list.List = unnamed
		}
		return true
	})
	return types.ExprString(typ)
}

func describeType(s *ast.TypeSpec) []string {
	head := "type " + s.Name.Name
	if s.Assign.IsValid() {
		head += " ="
	}
	body, ok := s.Type.(*ast.StructType)
	if !ok {
		return []string{head + " " + spell(s.Type)}
	}
	lines := []string{head + " struct"}
	for _, f := range body.Fields.List {
		typ := spell(f.Type)
		if f.Tag != nil {
			typ += " " + f.Tag.Value
		}
		if f.Names == nil {
			lines = append(lines, head+" embeds "+typ)
		}
		for _, name := range f.Names {
			if name.IsExported() {
				lines = append(lines, head+" field "+name.Name+" "+typ)
			}
		}
	}
	return lines
}

// exportedAPI returns a line for each exported name, field and signature of the root package.
func exportedAPI(t *testing.T) (lines []string) {
	for _, file := range parseRoot(t, false) {
		for _, decl := range file.Decls {
			switch d := decl.(type) {
			case *ast.FuncDecl:
				signature := d.Name.Name + strings.TrimPrefix(spell(d.Type), "func")
				if d.Name.IsExported() && d.Recv == nil {
					lines = append(lines, "func "+signature)
				} else if d.Name.IsExported() {
					if receiver := spell(d.Recv.List[0].Type); ast.IsExported(strings.TrimPrefix(receiver, "*")) {
						lines = append(lines, fmt.Sprintf("func (%s) %s", receiver, signature))
					}
				}
			case *ast.GenDecl:
				for _, spec := range d.Specs {
					if s, ok := spec.(*ast.TypeSpec); ok && s.Name.IsExported() {
						lines = append(lines, describeType(s)...)
					} else if s, ok := spec.(*ast.ValueSpec); ok {
						for _, name := range s.Names {
							if name.IsExported() {
								lines = append(lines, d.Tok.String()+" "+name.Name)
							}
						}
					}
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}

func TestTheExportedAPIOnlyGrows(t *testing.T) {
	text, err := os.ReadFile(apiListing)
	require.NoError(t, err)
	listed, exported := strings.Split(strings.TrimSpace(string(text)), "\n"), exportedAPI(t)
	if gone := without(listed, exported); gone != "" {
		t.Errorf("these are released, and have been changed or removed:\n%s", gone)
	}
	if added := without(exported, listed); added != "" {
		t.Errorf("if these are to be kept for good, add them to %s:\n%s", apiListing, added)
	}
}

func TestTheExportedAPIShowsOnlyStandardAndArrowTypes(t *testing.T) {
	qualifier := regexp.MustCompile(`(\w+)\.[A-Z]`)
	for _, line := range exportedAPI(t) {
		for _, match := range qualifier.FindAllStringSubmatch(line, -1) {
			assert.Contains(t, []string{"context", "io", "iter", "time", "arrow", "array"}, match[1], line)
		}
	}
}

// A verb is a call of Catalog or Table that takes options. Other calls that do I/O may be shown in a verb's example.
func TestEveryVerbHasAnExampleWithOutput(t *testing.T) {
	named, called := map[string]bool{}, map[string]bool{}
	for _, example := range doc.Examples(parseRoot(t, true)...) {
		named[example.Name] = example.Output != ""
		ast.Inspect(example.Code, func(n ast.Node) bool {
			if s, ok := n.(*ast.SelectorExpr); ok && example.Output != "" {
				called[s.Sel.Name] = true
			}
			return true
		})
	}
	method, verbs := regexp.MustCompile(`^func \(\*?(\w+)\) (\w+)\((.*)`), 0
	for _, line := range exportedAPI(t) {
		switch m := method.FindStringSubmatch(line); {
		case m == nil:
		case (m[1] == "Catalog" || m[1] == "Table") && strings.Contains(m[3], "Options)"):
			verbs++
			assert.True(t, named[m[1]+"_"+m[2]], "%s.%s needs an example", m[1], m[2])
		case strings.HasPrefix(m[3], "context.Context"):
			assert.True(t, called[m[2]], "no example calls %s.%s", m[1], m[2])
		}
	}
	assert.NotZero(t, verbs)
}
