package nilas_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

func TestAPanicBesideAReplicationIsItsError(t *testing.T) {
	cat, remove := temporaryCatalog(t.Context())
	defer remove()
	const event = `{"topic":"t","partition":0,"offset":0,"key":{"id":1},"payload":{"op":"c","source":{"table":"t"},"after":{"id":1,"a":"b c"}}}`
	_, err := cat.Replicate(t.Context(), "a", []string{"-"}, nilas.ReplicateOptions{
		Input: nilas.InputOptions{Stdin: strings.NewReader(event)}, Maintained: func(nilas.MaintainReport) { panic("in Maintained") },
	})
	require.ErrorContains(t, err, "panic: in Maintained")

	silent, end := io.Pipe()
	defer func() { _ = end.Close() }()
	_, err = cat.Replicate(t.Context(), "b", []string{"-"}, nilas.ReplicateOptions{
		Input: nilas.InputOptions{Stdin: silent}, Watch: func(nilas.ReplicateStatus) { panic("in Watch") },
	})
	require.ErrorContains(t, err, "panic: in Watch")
}
