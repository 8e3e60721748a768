package catalog

import (
	"maps"
	"os"
	"slices"
	"strings"
)

// KafkaSettings returns the settings of Kafka's client, without their prefix "kafka.". Those in the configuration
// file's section kafka are overridden by variables such as NILAS_KAFKA_SASL_PASSWORD, and those by the catalog's own.
func (c *Catalog) KafkaSettings() (map[string]string, error) {
	settings := map[string]string{}
	err := readSection("kafka", func(keys []string, value string) { settings[strings.Join(keys, ".")] = value })
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if key, ours := strings.CutPrefix(name, "NILAS_KAFKA_"); ours && value != "" {
			settings[strings.ReplaceAll(strings.ToLower(key), "_", ".")] = value
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(c.settings))) {
		if key, ours := strings.CutPrefix(name, "kafka."); ours || strings.HasPrefix(name, "schema.registry.") {
			settings[key] = c.settings[name]
		}
	}
	return settings, err
}
