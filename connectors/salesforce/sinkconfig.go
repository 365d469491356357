package salesforce

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
)

type sinkConfig struct {
	connectionConfig

	Objects       []string                `key:"sf.objects" required:"true" doc:"The API names of the objects to write."`
	Mode          string                  `key:"sf.write.mode" default:"auto" oneof:"auto,rest,bulk2" doc:"rest uses sObject Collections and bulk2 Bulk API 2.0; auto chooses by sf.write.rest.threshold."`
	RESTThreshold int                     `key:"sf.write.rest.threshold" default:"200" min:"1" max:"200" doc:"The most rows that auto sends by REST; more make a Bulk job."`
	JobRows       int                     `key:"sf.max.batch.records" default:"10000" min:"1" max:"1000000" doc:"The most rows in one Bulk job."`
	PerObject     map[string]targetConfig `key:"sf.<object>"`
}

// targetConfig is how records are written to one object.
type targetConfig struct {
	Topics        []string `key:"topics" doc:"The topics that feed this object. With one object, unset means all."`
	Operation     string   `key:"operation" default:"insert" oneof:"insert,update,upsert,delete" doc:"What a record does when its _EventType is absent, unknown or overridden."`
	Override      bool     `key:"override.event.type" default:"false" doc:"Ignore _EventType."`
	UseExternalID bool     `key:"use.custom.id.field" default:"false" doc:"Identify rows by an external id, not by Id. Created and updated records then become upserts."`
	ExternalID    string   `key:"custom.id.field.name" doc:"The external id field."`
	Type          string   `key:"type" default:"standard_custom" oneof:"standard_custom,big_object" doc:"A big_object takes inserts only."`
	IgnoreFields  []string `key:"ignore.fields" doc:"Record fields to leave out."`
	OnNull        string   `key:"on.null" default:"clear" oneof:"clear,ignore" doc:"Whether a null clears its field. A change event clears only the fields in its sf.nulled.fields header."`
	OnTombstone   string   `key:"on.tombstone" default:"ignore" oneof:"ignore,delete,reject" doc:"What a record with a null value does. delete takes the row's id from the key."`
}

func (t targetConfig) isBigObject() bool { return t.Type == "big_object" }

// target returns an object's keys, which have their defaults when none is set.
func (c sinkConfig) target(object string) targetConfig {
	t, ok := c.PerObject[object]
	if !ok {
		t, _ = connect.ParseConfig[targetConfig](nil)
	}
	return t
}

// Validate checks that each topic has one object, and each object what it needs.
func (c sinkConfig) Validate() []connect.Problem {
	problems := c.connectionConfig.Validate()
	refuse := func(key, format string, args ...any) {
		problems = append(problems, connect.Problem{Key: key, Message: fmt.Sprintf(format, args...)})
	}
	fedBy := map[string]string{}
	for i, object := range c.Objects {
		if !sfapi.IsName(object) {
			refuse("sf.objects", "%q is not an API name, such as Account or Invoice__c", object)
			continue
		}
		if slices.ContainsFunc(c.Objects[:i], func(o string) bool { return strings.EqualFold(o, object) }) {
			refuse("sf.objects", "names %s twice", object)
			continue
		}
		t, prefix := c.target(object), "sf."+object+"."
		if len(t.Topics) == 0 && len(c.Objects) > 1 {
			refuse(prefix+"topics", "is required when sf.objects names several objects")
		}
		for _, topic := range t.Topics {
			if other, taken := fedBy[topic]; taken && other != object {
				refuse(prefix+"topics", "%s already feeds %s, and a topic can feed one object only", topic, other)
			}
			fedBy[topic] = object
		}
		switch {
		case t.UseExternalID && !sfapi.IsName(t.ExternalID):
			refuse(prefix+"custom.id.field.name", "must be the API name of an external id field when %suse.custom.id.field is true", prefix)
		case t.isBigObject() && (t.UseExternalID || t.Operation != string(sfapi.Insert)):
			refuse(prefix+"type", "is big_object, which takes inserts only; unset %soperation and %suse.custom.id.field", prefix, prefix)
		case !t.UseExternalID && t.ExternalID != "":
			problems = append(problems, connect.Problem{Key: prefix + "custom.id.field.name", Message: "has no effect until " + prefix + "use.custom.id.field is true", Warning: true})
		}
	}
	for _, object := range slices.Sorted(maps.Keys(c.PerObject)) {
		if len(c.Objects) > 0 && !slices.Contains(c.Objects, object) {
			refuse("sf.objects", "does not name %s, but keys under sf.%s. are set; spell the two alike, or remove those keys", object, object)
		}
	}
	return problems
}

// RuntimeDefaults makes a batch fill a Bulk job, in whole REST calls.
func (c sinkConfig) RuntimeDefaults() map[string]string {
	calls := (max(c.JobRows, 10_000) + sfapi.MaxCollection - 1) / sfapi.MaxCollection
	return sinkRuntimeDefaults(c.connectionConfig, calls*sfapi.MaxCollection)
}

func sinkRuntimeDefaults(c connectionConfig, batchRecords int) map[string]string {
	defaults := c.RuntimeDefaults()
	defaults["behavior.on.api.errors"] = "fail"
	defaults["task.batch.records"] = strconv.Itoa(batchRecords)
	defaults["task.call.timeout.ms"] = "600000" // Salesforce's own limit for one call
	return defaults
}

// Check logs in and describes each object.
func (c sinkConfig) Check(ctx context.Context) []connect.Problem {
	return checkSink(ctx, c.connectionConfig, "sf.objects", func() (connect.Sink, error) { return openSink(ctx, c, connect.Task{}) })
}

// checkSink blames the connection if the login fails, and key if the sink does not open.
func checkSink(ctx context.Context, c connectionConfig, key string, open func() (connect.Sink, error)) []connect.Problem {
	client, err := c.newClient(pubSubConfig{}, connect.Task{})
	if err != nil {
		return []connect.Problem{{Key: "sf.jwt.keystore.path", Message: strings.TrimPrefix(err.Error(), "sf.jwt.keystore.path: ")}}
	}
	defer client.Close()
	if _, err := client.Identity(ctx); err != nil {
		return []connect.Problem{{Key: "sf.instance.url", Message: err.Error()}}
	}
	sink, err := open()
	if err != nil {
		return []connect.Problem{{Key: key, Message: err.Error()}}
	}
	sink.Close()
	return nil
}
