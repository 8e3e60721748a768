package backfill

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPanicOfTheSenderIsAnError(t *testing.T) {
	p := &Program{Command: "cat", Timeout: time.Minute}
	w, err := p.borrow()
	require.NoError(t, err)
	err = p.talk(t.Context(), w, "is late", func() error { panic("in send") }, func() error {
		_, err := io.Copy(io.Discard, w.out)
		return err
	})
	require.ErrorContains(t, err, "panic: in send")
}
