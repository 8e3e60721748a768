package main

import (
	"cmp"

	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas"
)

func addKafkaFlags(f *pflag.FlagSet, o *nilas.KafkaOptions) {
	f.Var(textFlag("WHERE", &o.Start), "start", "where a Kafka partition without a stored offset begins: earliest (the default), latest, or a time")
	f.BoolVar(&o.UntilEnd, "until-end", false, "stop at the offsets that Kafka's partitions have now")
}

// checkKafkaFlags is checkStreamFlags for a kafka:// source. It makes the load a stream.
func checkKafkaFlags(o *nilas.IngestOptions) error {
	o.Stream = cmp.Or(o.Stream, &nilas.StreamOptions{})
	switch {
	case o.OffsetColumn != "" || len(o.OffsetBy) > 0 || o.IdempotencyKey != "":
		return usagef("a kafka:// source stores its own offsets: leave out --offset-column, --offset-by and --idempotency-key")
	case o.Overwrite != nil:
		return usagef("an overwrite is one commit of the whole input, and a kafka:// source is a stream")
	}
	return nil
}
