package task

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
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

// tellOfJumps must not hold in.mu, which the status takes inside the board's lock.
func (in *topics) tellOfJumps() {
	for _, jump := range in.jumps {
		in.log.Warn("the task's offset is outside the log", "error", jump.Error())
		monitor{in.Task}.Note("input", jump.Error())
	}
	in.jumps = nil
}
