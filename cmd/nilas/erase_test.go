package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNothingThatErasePrintsHasTheValues(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "t", c.file("a.csv", "id,mail\n1,ann\n2,zzsecret\n"), "--partition-by", "mail")
	keys := c.file("keys.csv", "id\nzzsecret\n")
	for _, args := range [][]string{
		{"--where", "id = 'zzsecret'"}, {"--where", "mail = zzsecret"}, {"--where", "mail", "=", "zzsecret"}, {"--where", "zzsecret"},
		{"--from", keys, "--on", "id"}, {"--from", c.file("bare.csv", "zzsecret\nother\n"), "--on", "mail"},
	} {
		r := c.run(append([]string{"erase", "t", "--json"}, args...)...)
		assert.NotZero(t, r.code, args)
		assert.NotContains(t, r.stdout+r.stderr, "zzsecret", args)
	}
	for _, flags := range [][]string{{"--dry-run"}, {"--dry-run", "--json"}, {}} {
		out := c.ok(append([]string{"erase", "t", "--where", "mail = 'zzsecret'"}, flags...)...)
		assert.Contains(t, out, "append")
		assert.NotContains(t, out, "zzsecret")
	}
	assert.Equal(t, []string{"1,ann"}, c.sortedRows("t"))
}
