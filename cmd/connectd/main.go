// Connectd is Kafka Connect as one Go binary. Run it with no arguments for help.
package main

import (
	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/worker"
	"github.com/connectd-io/connectd/connectors/clickhouse"
	"github.com/connectd-io/connectd/connectors/file"
	"github.com/connectd-io/connectd/connectors/kafka"
	"github.com/connectd-io/connectd/connectors/nessie"
	"github.com/connectd-io/connectd/connectors/postgres"
	"github.com/connectd-io/connectd/connectors/salesforce"
	"github.com/connectd-io/connectd/connectors/trino"
)

func connectors() []connect.Plugin {
	return []connect.Plugin{
		clickhouse.Sink(),
		file.Sink(),
		file.Source(),
		kafka.Sink(),
		nessie.Sink(),
		postgres.Sink(),
		postgres.Source(),
		salesforce.Source(),
		salesforce.Sink(),
		salesforce.PlatformEventSink(),
		trino.Sink(),
	}
}

func main() { worker.Main(connectors()...) }
