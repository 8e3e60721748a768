package load

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nilas-io/nilas/internal/schema"
)

func TestAPanicOfTheProgressTickerIsAnError(t *testing.T) {
	var j Job
	called := make(chan struct{})
	j.Progress = func(string, int64, int64) {
		close(called)
		panic("in Progress")
	}
	files, err := j.showWriting(t.Context(), new(runProgress), func(context.Context) ([]schema.DataFile, error) {
		<-called
		return make([]schema.DataFile, 1), nil
	})
	assert.EqualError(t, err, "panic: in Progress")
	assert.Len(t, files, 1, "the caller has to discard them")
}
