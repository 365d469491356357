package transform

import "github.com/connectd-io/connectd/connect"

type extractFieldConfig struct {
	Field string `key:"field" required:"true" doc:"The field to keep."`
	pathOptions
}

func (c extractFieldConfig) Validate() []connect.Problem {
	_, err := c.path(c.Field)
	return problem("field", err)
}

func openExtractField(c extractFieldConfig) (edit, error) {
	path, err := c.path(c.Field)
	return func(_ *connect.Record, v connect.Value) (connect.Value, error) { return path.find(v) }, err
}
