package source

import (
	"context"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
)

type platformReader struct {
	stream
	shapeID string
	shape   *connect.Schema
}

func readPlatformEvent(ctx context.Context, p *pipeline) error {
	stored, err := p.restore("platformEvent")
	if err != nil {
		return err
	}
	r := &platformReader{stream: stream{pipeline: p, channel: eventChannel(p.name), offset: &stored, saved: stored.replayID}}
	r.handle = r.addEvents
	r.timeOf = func(payload connect.Value) time.Time { return fromMillis(member(payload, "CreatedDate").Int()) }
	// Events cannot be queried, so all that can be recovered is what is still retained.
	r.restart = func(context.Context) (sfapi.Start, error) { return sfapi.Start{Earliest: true}, nil }
	start, err := r.origin(ctx)
	if err != nil {
		return err
	}
	return r.follow(ctx, start)
}

func (r *platformReader) addEvents(ctx context.Context, events []sfapi.Event) error {
	for _, e := range events {
		schema, payload, err := r.decode(ctx, e)
		if err != nil {
			return err
		}
		if r.shapeID != schema.ID {
			fields, err := avroFields(schema.Record, 0)
			if err != nil {
				return unreadable(e, err)
			}
			r.shapeID, r.shape = schema.ID, recordSchema(r.name, fields, "ReplayId", "EventUuid", objectTypeField, eventTypeField)
		}
		added := connect.Struct(
			connect.Field{Name: "ReplayId", Value: connect.String(replayNumber(e.ReplayID))},
			connect.Field{Name: "EventUuid", Value: connect.String(e.ID)},
			connect.Field{Name: objectTypeField, Value: connect.String(r.name)},
			connect.Field{Name: eventTypeField, Value: connect.String(schema.ID)},
		)
		if err := r.add(ctx, connect.Record{Topic: r.topic, Value: conform(r.shape, payload, added)}); err != nil {
			return err
		}
		r.passed(e.ReplayID)
	}
	return nil
}
