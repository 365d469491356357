package connect

import (
	"fmt"
	"strings"
)

// Stage is the step at which something failed.
type Stage string

// The stages of a record have Kafka Connect's names; the last four are the task's own.
const (
	StageConsume         Stage = "KAFKA_CONSUME"
	StagePoll            Stage = "TASK_POLL"
	StageKeyConverter    Stage = "KEY_CONVERTER"
	StageValueConverter  Stage = "VALUE_CONVERTER"
	StageHeaderConverter Stage = "HEADER_CONVERTER"
	StageTransform       Stage = "TRANSFORMATION"
	StagePut             Stage = "TASK_PUT"
	StageProduce         Stage = "KAFKA_PRODUCE"
	StageStart           Stage = "TASK_START"
	StageReport          Stage = "ERROR_REPORT"
	StageCommit          Stage = "OFFSET_COMMIT"
	StageClose           Stage = "TASK_CLOSE"
)

// A TaskError is the error that ended a task. Whatever ends one is wrapped in
// exactly one.
type TaskError struct {
	Connector string
	Task      int // -1 when no one task is at fault
	Stage     Stage

	// The record at fault, if there is one: Topic, Partition and Offset in a
	// sink, Position in a source.
	Topic     string
	Partition int32
	Offset    int64
	Position  Position

	Err error
}

func (e *TaskError) Error() string {
	var b strings.Builder
	b.WriteString(e.Connector)
	if e.Task >= 0 {
		fmt.Fprintf(&b, " task %d", e.Task)
	}
	if e.Topic != "" {
		fmt.Fprintf(&b, ": %s[%d]@%d", e.Topic, e.Partition, e.Offset)
	} else if !e.Position.Partition.IsNull() {
		fmt.Fprintf(&b, ": %s@%s", e.Position.Partition, e.Position.Offset)
	}
	fmt.Fprintf(&b, ": %s: %v", e.Stage, e.Err)
	return b.String()
}

func (e *TaskError) Unwrap() error { return e.Err }
