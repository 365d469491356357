//go:build !nessie

package nessie

import (
	"context"
	"errors"

	"github.com/connectd-io/connectd/connect"
)

const howToGetIt = "this binary was built without NessieSink; build one that has it with: go build -tags nessie ./cmd/connectd"

func buildProblems() []connect.Problem {
	return []connect.Problem{{Key: "connector.class", Message: howToGetIt}}
}

func open(context.Context, config, connect.Task) (connect.Sink, error) {
	return nil, errors.New(howToGetIt)
}
