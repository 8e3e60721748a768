package deletes_test

import (
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func TestMovingADamagedPuffinFileIsInvalidInput(t *testing.T) {
	files, file := storetest.NewMemory(), schema.DataFile{Path: "/old/v.puffin", Format: iceberg.PuffinFile, Size: 100}
	require.NoError(t, store.WriteAll(t.Context(), files, file.Path, make([]byte, file.Size)))
	_, err := deletes.Move(t.Context(), deletes.WriterConfig{Store: files}, file, "/new/v.puffin", strings.Clone)
	require.ErrorIs(t, err, errs.ErrInvalidInput)
}
