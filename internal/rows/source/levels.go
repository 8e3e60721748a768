package source

import (
	"strings"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
)

// PathLevels returns all k=v directories of a file's path, also those above where a listing started.
func PathLevels(path string) ([]columns.Constant, error) {
	levels := strings.Split(path, "/")
	return appendLevels(nil, levels[:len(levels)-1])
}
