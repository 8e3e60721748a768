package main

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
)

func init() { errs.UseFlags(flagFor) }

// irregularFlags has the options that messages name and whose flag is not simply the field's name.
var irregularFlags = map[string]string{
	"AlterOptions.AddColumns":        "add-column",
	"AlterOptions.Comments":          "comment",
	"AlterOptions.DropColumns":       "drop-column",
	"AlterOptions.RenameColumns":     "rename-column",
	"AlterOptions.RetypeColumns":     "retype",
	"AlterOptions.WidenColumns":      "widen",
	"BackfillOptions.BatchRows":      "exec-batch-rows",
	"BackfillOptions.Workers":        "exec-workers",
	"CompactionPlan.WriteTasks":      "write-plan",
	"Definition.Properties":          "set",
	"DeleteOptions.Files":            "file",
	"DeleteOptions.Partitions":       "partition",
	"ExportDirOptions.Format":        "output-format",
	"ExportOptions.Format":           "output-format",
	"InputOptions.DebeziumEncodings": "debezium-encoding",
	"InputOptions.Format":            "input-format",
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// flagFor returns the flag that sets an option of the library, such as --skip-rows for InputOptions.SkipRows.
func flagFor(option string) string {
	field := option[strings.Index(option, ".")+1:]
	return "--" + cmp.Or(irregularFlags[option], strings.ToLower(wordStart.ReplaceAllString(field, "-$0")))
}
