package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// commandTexts are the only strings of the library that may have a flag: parts of whole shell commands, texts about
// what a command prints, and the flags that a Debezium refusal prints to be corrected and pasted. A bar
// separates the strings of one file.
var commandTexts = map[string]string{
	"internal/store/s3/keys.go":               "--table-s3", // the end of a bucket's name
	"internal/store/s3/outage.go":             "--bucket= --key= --upload-id= --endpoint-url=",
	"internal/inspect/advice.go":              "--unset|--branch|--deletes-only",
	"internal/job/backfill/state.go":          "--unset",
	"internal/meta/checkpoint/history.go":     "--set",
	"internal/job/load/tombstones.go":         " --set",
	"internal/job/compact/decode.go":          "compact --write-plan",
	"internal/rows/scan/split.go":             `this is not a split: pass one element of the list "splits" that nilas splits --json prints`,
	"internal/job/load/guesses.go":            "--schema |--schema|--key|--format-version|--set|--add-column",
	"internal/rows/source/debezium/values.go": "--debezium-encoding ",
}

// libraryFiles parses the root package and internal/, without tests.
func libraryFiles(t *testing.T) map[string]*ast.File {
	files := map[string]*ast.File{}
	require.NoError(t, fs.WalkDir(os.DirFS("../.."), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && path != "." && !strings.HasPrefix(path, "internal"):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			files[path], err = parser.ParseFile(token.NewFileSet(), filepath.Join("../..", path), nil, 0)
		}
		return err
	}))
	return files
}

// publicNames counts the fields and methods of the public API as Type.Name, and the fields also without their type.
func publicNames(files map[string]*ast.File) map[string]int {
	names := map[string]int{}
	for path, file := range files {
		if strings.Contains(path, "/") {
			continue
		}
		for node := range ast.Preorder(file) {
			if f, ok := node.(*ast.FuncDecl); ok && f.Recv != nil {
				names[strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*")+"."+f.Name.Name]++
			}
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.IsExported() {
				if body, ok := spec.Type.(*ast.StructType); ok {
					for _, field := range body.Fields.List {
						for _, name := range field.Names {
							names[spec.Name.Name+"."+name.Name]++
							names[name.Name]++
						}
					}
				}
			}
		}
	}
	return names
}

// isSpelled reports whether a string, below the given nodes, is the text or format of a call that spells options.
func isSpelled(text ast.Node, parents []ast.Node) bool {
	for _, parent := range slices.Backward(parents) {
		if _, joined := parent.(*ast.BinaryExpr); joined {
			text = parent
			continue
		}
		call, ok := parent.(*ast.CallExpr)
		if !ok {
			return false
		}
		// A package's variables are set before the command has asked for flags.
		_, inFunction := parents[1].(*ast.FuncDecl)
		switch types.ExprString(call.Fun) {
		case "errs.New", "errs.Text", "Ambiguous", "literal.Ambiguous":
			return true
		case "errs.Spell", "errs.Errorf", "errs.Sprintf", "errs.Invalid", "errs.Unsupported":
			return inFunction && call.Args[0] == text
		case "errs.Mark", "commit.Conflict":
			return inFunction && call.Args[1] == text
		}
		break
	}
	return false
}

func TestTheLibraryNamesOptionsThatExistAndHaveFlags(t *testing.T) {
	marker, flag := regexp.MustCompile(`\{([^{}]+ )?([A-Z]\w+(?:\.\w+)?)\}`), regexp.MustCompile(`(^|\W)--[a-z]`)
	bare := regexp.MustCompile(`\b([A-Z]\w+) must not be negative`)
	files, root := libraryFiles(t), (&app{}).root()
	public, named := publicNames(files), map[string]bool{}
	for path, file := range files {
		ast.PreorderStack(file, nil, func(node ast.Node, parents []ast.Node) bool {
			literal, ok := node.(*ast.BasicLit)
			if !ok || literal.Kind != token.STRING {
				return true
			}
			text, err := strconv.Unquote(literal.Value)
			require.NoError(t, err)
			if !slices.Contains(strings.Split(commandTexts[path], "|"), text) {
				assert.NotRegexp(t, flag, marker.ReplaceAllString(text, ""), "%s names a flag: see errs.Text", path)
			}
			for _, m := range bare.FindAllStringSubmatch(text, -1) {
				assert.Zero(t, public[m[1]], "%s names the option %s without braces: see errs.Text", path, m[1])
			}
			for _, m := range marker.FindAllStringSubmatch(text, -1) {
				option, commands := m[2], withSubcommands(root)
				named[option] = true
				assert.True(t, isSpelled(node, parents), "%s: nothing spells %s", path, m[0])
				assert.NotZero(t, public[option], "%s: the API has no %s", path, option)
				if cmd, _, err := root.Find(strings.Fields(strings.TrimPrefix(m[1], "nilas "))); assert.NoError(t, err) && cmd != root {
					commands = []*cobra.Command{cmd}
				}
				assert.True(t, slices.ContainsFunc(append(commands, root), func(cmd *cobra.Command) bool {
					return cmd.Flag(strings.TrimPrefix(flagFor(option), "--")) != nil
				}), "%s: %s becomes %s, which does not exist", path, m[0], flagFor(option))
			}
			return true
		})
	}
	for option := range irregularFlags {
		assert.True(t, named[option], "no message names %s", option)
	}
}

func TestTheCommandNamesFlagsAndLeavesUsersTextAlone(t *testing.T) {
	c := newCLI(t)
	const name = "{InputOptions.Quote} InputOptions.Quote"
	assert.Contains(t, c.fails(exitFailed, "ingest", "db.t", c.file("a.csv", "n\n1\n"), "--ignore", name),
		`--ignore names the column "`+name+`"`)

	rejects := filepath.Join(t.TempDir(), "rejects.jsonl")
	c.ok("ingest", "db.t", c.file("b.csv", "n,d\n1,2026-01-02\n2,{Schema}\n"), "--schema", "n long, d date", "--rejects", rejects)
	written, err := os.ReadFile(rejects)
	require.NoError(t, err)
	assert.Contains(t, string(written), "describe that with --date-format")
	assert.Contains(t, string(written), `"{Schema}"`)
}
