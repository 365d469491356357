package demo

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/connectd-io/connectd/internal/cli/client"
	"github.com/connectd-io/connectd/internal/cli/term"
)

func heading(out term.Printer, step int, format string, args ...any) {
	out.Line("%s %s", term.Cyan.Text(fmt.Sprint(step, ".")), term.Bold.Text(fmt.Sprintf(format, args...)))
}

func printConnector(out term.Printer, config map[string]string, dest destination) {
	heading(out, 1, "Created the connector %q through the REST API", connectorName)
	out.Line("   A %s from the topic %s to %s.", config["connector.class"], ordersTopic, dest)
	out.Line("")
}

func printSent(out term.Printer, count int) {
	heading(out, 2, "Sent %d orders, a few of them bad", count)
	out.Line("")
}

func printWritten(out term.Printer, dest destination, count int64, lines []string) {
	heading(out, 3, "Wrote %d to %s", count, dest)
	for _, line := range lines {
		out.Line("   %s", term.Green.Text(line))
	}
	out.Line("")
}

func printLetters(out term.Printer, letters []*kgo.Record) {
	heading(out, 4, "Set %d aside in the topic %s, each with its original bytes and a reason", len(letters), lettersTopic)
	for _, letter := range letters {
		header := map[string]string{}
		for _, h := range letter.Headers {
			header[strings.TrimPrefix(h.Key, "__connect.errors.")] = string(h.Value)
		}
		out.Line("   %s", term.Yellow.Text(string(letter.Value)))
		out.Line("     why    %s", header["exception.message"])
		out.Line("     where  %s", term.Dim.Text(fmt.Sprintf("%s[%s]@%s, stage %s, class %s",
			header["topic"], header["partition"], header["offset"], header["stage"], header["failure.class"])))
		out.Line("")
	}
}

func printAccounting(out term.Printer, c client.Counts) {
	heading(out, 5, "Accounted for every order")
	out.Line("   %d read = %s + %s", c.Read,
		term.Green.Text(fmt.Sprint(c.Written, " written")), term.Yellow.Text(fmt.Sprint(c.DeadLettered, " dead-lettered")))
	out.Line("")
}

func printNextSteps(out term.Printer, o Options) {
	command := func(arguments string) string {
		if o.URL != o.DefaultURL {
			arguments += " --url " + o.URL
		}
		return invocation() + " " + arguments
	}
	out.Line("%s", term.Bold.Text("Try next, in another terminal"))
	for _, step := range []struct{ purpose, command string }{
		{"See what the task is doing", command("status")},
		{"Read its config, as from Kafka Connect", "curl " + o.URL + "/connectors/" + connectorName + "/config"},
		{"Count its errors", "curl -s " + o.URL + "/metrics | grep ^connectd_errors_total"},
		{"Send an order, with any Kafka client", fmt.Sprintf("echo '%s' | kcat -P -b %s -t %s", laterOrder, o.Brokers, ordersTopic)},
		{"Group the dead letters by cause", command("dlq summary " + connectorName)},
	} {
		out.Line("   %s", term.Dim.Text("# "+step.purpose))
		out.Line("   %s", step.command)
	}
	out.Line("")
	out.Line("%s", term.Bold.Text("Or open the console, to read the dead letters and replay them"))
	out.Line("   %s", term.Cyan.Text(o.URL+"/ui/#/connectors/"+connectorName+"/dlq"))
	out.Line("")
}

// invocation returns what the user types to run this program.
func invocation() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.Contains(os.Args[0], "go-build") {
		return "go run " + strings.Replace(info.Path, info.Main.Path, ".", 1)
	}
	return os.Args[0]
}
