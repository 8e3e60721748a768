package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

const metricsIntro = `# Metrics

'make docs' generates this page from the metrics that the program serves.

With '--listen', ['maintain'](maintenance.md#logs-metrics-and-the-health-page) and ['replicate'](replicate.md#lag-and-health)
serve these at '/metrics' for Prometheus, beside the usual 'go_*' and 'process_*' metrics. Only 'replicate' has the
'nilas_replicate_*' metrics.

| Metric | Type | Label | Meaning |
|---|---|---|---|
`

// metricsPage lists what a board serves once it knows of a table.
func metricsPage(t *testing.T) string {
	board, registry := newBoard(false), prometheus.NewRegistry()
	board.record(&nilas.MaintainReport{Status: "healthy", Health: &nilas.Health{}})
	board.watch(nilas.ReplicateStatus{Tables: make([]nilas.TableLag, 1)})
	registry.MustRegister(board)
	families, err := registry.Gather()
	require.NoError(t, err)
	var b strings.Builder
	b.WriteString(backticks(metricsIntro))
	for _, f := range families {
		var labels []string
		for _, label := range f.GetMetric()[0].GetLabel() {
			labels = append(labels, "`"+label.GetName()+"`")
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", f.GetName(), strings.ToLower(f.GetType().String()), strings.Join(labels, ", "), f.GetHelp())
	}
	return b.String()
}
