// Custom-sink is connectd with a sink of its own. It has all of connectd's commands:
//
//	go run ./examples/custom-sink dev examples/custom-sink/print.json
package main

import (
	"os"

	"github.com/connectd-io/connectd/connect/worker"
)

func main() { worker.Main(printSink(os.Stdout)) }
