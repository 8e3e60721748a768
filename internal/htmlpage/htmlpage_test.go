package htmlpage

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBriefRoundsUpToTheNextPrefix(t *testing.T) {
	for n, want := range map[int]string{0: "0", 999: "999", 1000: "1k", 999_499: "999k", 999_500: "1M", 999_600_000: "1G"} {
		assert.Equal(t, want, brief(n))
	}
}
