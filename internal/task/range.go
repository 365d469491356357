package task

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/connectd-io/connectd/internal/kafka"
)

// checkRange notices a fetch that does not go on from the lane's place, which
// the client moves in silence when it is outside the log. Going back would repeat
// records, or have an offset store skip new ones, so exactly-once stops there.
func (in *topics) checkRange(l *lane, p *kgo.FetchPartition) error {
	switch from := p.Records[0].Offset; {
	case from < l.read:
		err := fmt.Errorf("%s[%d] ends before the task's offset %d, so the broker lost records or the offset was set too high", l.topic, l.number, l.read)
		if in.plan.ExactlyOnce() {
			return fmt.Errorf("%w; %s", err, resetAdvice)
		}
		in.jumps = append(in.jumps, fmt.Errorf("%w; reading from offset %d", err, from))
	case l.read >= 0 && l.read < min(from, p.LogStartOffset):
		in.jumps = append(in.jumps, fmt.Errorf(
			"offsets %d to %d of %s[%d] went unread, since Kafka had deleted the task's place; raise the topic's retention", l.read, from-1, l.topic, l.number))
	}
	return nil
}

// checkRecreated tells of topics that are read from their start, because the group's offsets were an earlier topic's.
func (in *topics) checkRecreated(offsets []kafka.Offset) error {
	var names []string
	for _, o := range offsets {
		if o.Recreated && !slices.Contains(names, o.Topic) {
			names = append(names, o.Topic)
		}
	}
	for _, name := range names {
		what := fmt.Sprintf("topic %q was deleted and made anew, and what the task had not read of the old one is gone", name)
		if in.plan.ConsumerClient.OffsetReset == "none" {
			return fmt.Errorf("%s; auto.offset.reset is none, so stop the connector, then set its offsets", what)
		}
		in.log.Warn(what + "; reading the new one from its start")
		monitor{in.Task}.Note("input", what)
	}
	return nil
}

// tellOfJumps must not hold in.mu, which the status takes inside the board's lock.
func (in *topics) tellOfJumps() {
	for _, jump := range in.jumps {
		in.log.Warn("the task's offset is outside the log", "error", jump.Error())
		monitor{in.Task}.Note("input", jump.Error())
	}
	in.jumps = nil
}
