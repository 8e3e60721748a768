package load

import (
	"context"
	"errors"
	"fmt"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/avro"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
)

// fromKafka commits the messages of a kafka:// source as they arrive. Pace.Every must be set.
func (j *Job) fromKafka(ctx context.Context, config source.Config, names []string) (_ Result, err error) {
	if err := j.ReadyForKafka(&config, names); err != nil {
		return Result{}, err
	}
	intake := j.Budget.Split(j.Budget.Limit() / 4).Keep()
	defer intake.Close()
	defer j.divide(j.Budget.Split(intake.Limit()))()
	config.Budget = j.reading
	inbox, err := source.NewInbox(config, names[0], SegmentMemory(intake))
	if err != nil {
		return Result{}, err
	}
	defer inbox.Close()
	reading := j.KafkaConfig(names[0], config.Kafka, intake, inbox.HasEvents())
	if err := j.checkMessages(ctx, inbox.HasEvents()); err != nil {
		return Result{}, err
	}
	consumer, err := j.OpenKafka(ctx, reading)
	if errors.Is(err, ErrStoppedEarly) {
		return Result{NothingToDo: err.Error()}, nil
	} else if err != nil {
		return Result{}, err
	}
	defer consumer.Close()
	res, err := j.commitSegments(ctx, source.Follow(ctx, source.Pace(*j.Pace), inbox, config.Registry.Teach(consumer.Batches)))
	return res, j.AdviseRewind(ctx, err)
}

// ErrStoppedEarly is the error of a stream that is stopped while it is being opened.
var ErrStoppedEarly = errors.New("the stream was stopped before the brokers had answered")

// OpenKafka opens a consumer, unless the job is stopped first. Later copies of the job share it.
func (j *Job) OpenKafka(ctx context.Context, config kafka.Config) (*kafka.Consumer, error) {
	opening, stop := untilStopped(ctx, j.Pace.Stop)
	consumer, err := kafka.Open(opening, config)
	if stopped := stop(); err != nil && stopped {
		return nil, ErrStoppedEarly
	}
	j.consumer = consumer
	return consumer, err
}

// untilStopped returns a context that also ends when stop is closed. done frees it, and reports whether that happened.
func untilStopped(ctx context.Context, stop <-chan struct{}) (_ context.Context, done func() (stopped bool)) {
	ctx, cancel := context.WithCancel(ctx)
	outcome := make(chan bool, 1)
	go func() {
		defer cancel()
		select {
		case <-stop:
			outcome <- true
		case <-ctx.Done():
			outcome <- false
		}
	}()
	return ctx, func() bool {
		cancel()
		return <-outcome
	}
}

// ReadyForKafka checks the job for some sources, one of which is a kafka:// source. It gives config the client's settings
// and the schema registry.
func (j *Job) ReadyForKafka(config *source.Config, names []string) (err error) {
	switch {
	case len(names) > 1:
		return errs.Invalid("a kafka:// source must be the only one; a * in its topic matches several topics")
	case j.Offsets.Column != "" || len(j.Offsets.By) > 0:
		return errs.Invalid("a kafka:// source stores its own offsets: leave out {WriteOptions.OffsetColumn} and {WriteOptions.OffsetBy}")
	}
	if config.Kafka, err = j.Catalog.KafkaSettings(); err == nil {
		config.Registry, err = avro.Open(config.Kafka, !j.UntilEnd)
	}
	return err
}

// SegmentMemory is the part of an intake that a segment of messages holds. There are two at a time: one that is being
// loaded, and the next. Half of the intake is for reading, and a quarter for putting change events in order.
func SegmentMemory(intake *budget.Budget) int64 { return intake.Limit() / 8 }

// KafkaConfig says how the job reads a kafka:// source, which has change events if events is set. It must be called
// before checkStream makes the job's Warn leave out repeats, since every outage is worth a warning.
func (j *Job) KafkaConfig(url string, settings map[string]string, intake *budget.Budget, events bool) kafka.Config {
	config := kafka.Config{
		URL: url, Settings: settings, Resume: j.Resume, Start: j.Start, UntilEnd: j.UntilEnd, AcceptLoss: j.TrustOffsets,
		Budget: intake.Split(intake.Limit() / 2), Warn: j.Warn,
	}
	if events {
		config.Ordering = intake.Limit() / 4
	}
	return config
}

// AdviseRewind adds the way on to the error of a partition that has lost its end, which is a command that moves the
// table's offset back. It returns any other error as it is.
func (j *Job) AdviseRewind(ctx context.Context, err error) error {
	cut, isCut := errors.AsType[*kafka.TruncatedError](err)
	if !isCut || j.reload(ctx) != nil || j.Table == nil {
		return err
	}
	state, unread := checkpoint.Read(ctx, j.Table)
	if unread != nil {
		return err
	}
	highest, name := state.Highest(checkpoint.Kafka), storedName(cut.Partition)
	if stored, has := highest[name]; !has || stored < cut.End {
		return fmt.Errorf("%w; start the stream again, and it resumes from the table's offsets", err)
	}
	highest[name] = cut.End - 1
	delete(state.Marks(checkpoint.Kafka), name)
	return fmt.Errorf("%w; table %s keeps the rows of the lost messages. To go on from offset %d, run: %s",
		err, j.Name, cut.End, checkpoint.Command(j.Table, *state))
}
