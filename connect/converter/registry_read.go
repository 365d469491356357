package converter

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/converter/internal/registry"
)

const (
	// maxLikelyID is above the ids that registries give, which count up from 1 or
	// 100,001, and below 99.6% of those that random bytes spell.
	maxLikelyID = 1<<24 - 1

	maxUnknownInARow = 100
	maxDoubtedTopics = 10_000

	notFramed = "if it is not in Confluent's wire format use another converter; a schema id in a header is not supported, so have the producer put it in the prefix"
)

// A doubt is what tells a stray record of one topic from a registry that is wrong for it.
type doubt struct {
	witnessID   int // a schema that a record of the topic was read with
	witnessText string
	unknown     int // records in a row whose id was unknown
}

type knownSchema struct {
	codec
	text string
}

func (c *registryConverter) Decode(ctx context.Context, topic string, data []byte) (connect.Value, error) {
	switch {
	case data == nil:
		return connect.Value{}, nil
	case len(data) > 0 && data[0] != 0:
		return connect.Value{}, connect.BadRecordf("Unknown magic byte: the %s does not start with 0; %s", c.Part, notFramed)
	case len(data) < prefixSize:
		return connect.Value{}, connect.BadRecordf("the %s is too short for a magic byte and a schema id; %s", c.Part, notFramed)
	}
	id, d := int(int32(binary.BigEndian.Uint32(data[1:]))), c.doubts.Get(topic)
	if d == nil {
		d = new(doubt)
		c.doubts.Put(topic, d)
	}
	schema := c.known.Get(id)
	if schema.codec == nil {
		var err error
		if schema, err = c.fetch(ctx, topic, id, d); err != nil {
			return connect.Value{}, err
		}
		c.known.Put(id, schema)
	}
	v, m := schema.Decode(data[prefixSize:])
	if m != nil {
		return connect.Value{}, m.Blame(fmt.Sprintf("the %s does not fit %s schema %d", c.Part, c.format.name, id))
	}
	*d = doubt{witnessID: id, witnessText: schema.text}
	return v, nil
}

func (c *registryConverter) fetch(ctx context.Context, topic string, id int, d *doubt) (knownSchema, error) {
	// The id of such a record is four bytes of its payload, and stays out of the error.
	garbage := connect.BadRecordf("the %s starts with 0, but no schema id of the registry follows; %s", c.Part, notFramed)
	if id < 0 {
		return knownSchema{}, garbage
	}
	schema, err := c.registry.ByID(ctx, id)
	switch {
	case registry.IsNotFound(err) && (id == 0 || id > maxLikelyID) && c.UnknownID != "fail":
		return knownSchema{}, garbage
	case registry.IsNotFound(err):
		return knownSchema{}, c.judgeUnknown(ctx, topic, d, err)
	case err != nil:
		return knownSchema{}, err
	case schema.Type != c.format.typ:
		return knownSchema{}, c.judgeUnknown(ctx, topic, d, c.foreign(id, schema))
	}
	compiled, err := c.compile(ctx, id, schema)
	return knownSchema{compiled, schema.Schema}, err
}

// judgeUnknown blames the record for an id that the converter cannot use, but
// only while the registry looks right for the topic.
func (c *registryConverter) judgeUnknown(ctx context.Context, topic string, d *doubt, cause error) error {
	const fix = "check the converter and its schema.registry.url, or restore the registry; if the records are at fault, set unknown.schema.id=report"
	switch {
	case c.UnknownID == "fail":
		return fmt.Errorf("%w; unknown.schema.id is fail", cause)
	case c.UnknownID == "report":
	case d.unknown >= maxUnknownInARow:
		return fmt.Errorf("%w; that makes over %d records in a row with an unknown schema id: %s", cause, maxUnknownInARow, fix)
	default:
		if err := c.vouch(ctx, topic, d); errors.Is(err, errStranger) {
			return fmt.Errorf("%w; the registry has no %s schema for topic %q, so it may be the wrong one or emptied: %s", cause, c.format.name, topic, fix)
		} else if err != nil {
			return err
		}
	}
	d.unknown++
	return &connect.Error{Kind: connect.KindBadRecord, Code: connect.Classify(cause).Code, Message: "unknown schema id: " + cause.Error()}
}

var errStranger = errors.New("the registry does not know the topic")

// vouch returns nil if the registry still has a schema that read a record of
// the topic or, before any was read, has the topic's subject.
func (c *registryConverter) vouch(ctx context.Context, topic string, d *doubt) error {
	if d.witnessText != "" {
		schema, err := c.registry.ByID(ctx, d.witnessID)
		if registry.IsNotFound(err) || err == nil && schema.Schema != d.witnessText {
			return errStranger
		}
		return err
	}
	latest, err := c.registry.Latest(ctx, topic+"-"+c.Part)
	if registry.IsNotFound(err) || err == nil && latest.Type != c.format.typ {
		return errStranger
	}
	return err
}
