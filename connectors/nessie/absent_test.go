//go:build !nessie

package nessie

import (
	"strings"
	"testing"
)

func TestPlainBinarySaysHowToGetTheSink(t *testing.T) {
	got := Sink().Validate(offline())
	if len(got) != 1 || got[0].Warning || !strings.Contains(got[0].Message, "go build -tags nessie") {
		t.Errorf("Validate = %v, want one error that gives the build command", got)
	}
}
