package connect

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

type shardedConfig struct {
	Shards int `key:"shards" required:"true"`
}

func (c shardedConfig) Split(maxTasks int) (shares []map[string]string) {
	for i := range min(c.Shards, maxTasks) {
		shares = append(shares, map[string]string{"shard": fmt.Sprint(i)})
	}
	return shares
}

func openNothing[C, T any](context.Context, C, Task) (none T, _ error) { return none, nil }

func TestSplit(t *testing.T) {
	for want, p := range map[string]Plugin{
		"[map[shards:2] map[shards:2] map[shards:2]]": SinkPlugin("", openNothing[struct{}, Sink]),
		"[map[shards:2]]": SourcePlugin("", openNothing[struct{}, Source]),
		"[map[shard:0 shards:2] map[shard:1 shards:2]]": SourcePlugin("", openNothing[shardedConfig, Source]),
	} {
		if got := fmt.Sprint(p.Split(map[string]string{"shards": "2"}, 3)); got != want {
			t.Errorf("Split = %s, want %s", got, want)
		}
	}
}

func TestOpenRefuses(t *testing.T) {
	p := SourcePlugin("Shards", openNothing[shardedConfig, Source])
	for shards, want := range map[string]string{"": "config of Shards: shards: is required", "1": "did not open as a connect.Sink"} {
		if _, err := Open[Sink](t.Context(), p, map[string]string{"shards": shards}, Task{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open = %v, want %q", err, want)
		}
	}
}

func TestOffsetIgnoresFieldOrderAndWidth(t *testing.T) {
	table, shard := Field{"table", String("t")}, Field{"shard", Int64(1)}
	task := Task{Positions: []Position{{Struct(table), Int64(5)}, {Struct(table, shard), Int64(9)}}}
	if got := task.Offset(Struct(Field{"shard", Int32(1)}, table)); got.Int() != 9 {
		t.Errorf("Offset = %v, want 9", got)
	}
	if got := task.Offset(Struct(shard)); !got.IsNull() {
		t.Errorf("Offset of an unknown partition = %v, want null", got)
	}
}
