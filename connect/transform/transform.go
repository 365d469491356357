// Package transform holds the built-in single-message transforms, under Kafka
// Connect's names and keys.
package transform

import (
	"context"
	"slices"

	"github.com/connectd-io/connectd/connect"
)

// All returns every built-in transform.
func All() []connect.Plugin {
	return slices.Concat(
		onRecord("RegexRouter", "Renames the topics that match a regular expression.", openRegexRouter),
		onKeyOrValue("ExtractField", "Replaces a struct with one of its fields.", openExtractField),
	)
}

// onRecord declares a transform of the whole record.
func onRecord[C any](name, doc string, open func(C) (connect.Transform, error)) []connect.Plugin {
	p := connect.TransformPlugin(name, open)
	p.Aliases = []string{"org.apache.kafka.connect.transforms." + name}
	p.Doc = doc
	return []connect.Plugin{p}
}

// An edit returns the new form of v, which is r's key or its value.
type edit func(r *connect.Record, v connect.Value) (connect.Value, error)

// onKeyOrValue declares the pair name$Key and name$Value.
func onKeyOrValue[C any](name, doc string, open func(C) (edit, error)) []connect.Plugin {
	side := func(isKey bool) func(C) (connect.Transform, error) {
		return func(config C) (connect.Transform, error) {
			e, err := open(config)
			return sideTransform{e, isKey}, err
		}
	}
	return slices.Concat(onRecord(name+"$Key", doc, side(true)), onRecord(name+"$Value", doc, side(false)))
}

type sideTransform struct {
	edit  edit
	isKey bool
}

func (t sideTransform) Apply(_ context.Context, r *connect.Record) (bool, error) {
	side := &r.Value
	if t.isKey {
		side = &r.Key
	}
	v, err := t.edit(r, *side)
	if err != nil {
		return false, err
	}
	*side = v
	return true, nil
}
