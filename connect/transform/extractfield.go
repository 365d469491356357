package transform

import "github.com/connectd-io/connectd/connect"

type extractFieldConfig struct {
	Field string `key:"field" required:"true" doc:"The field to keep."`
	fieldOptions
}

func (c extractFieldConfig) Validate() []connect.Problem {
	if _, err := c.path(c.Field); err != nil {
		return []connect.Problem{{Key: "field", Message: err.Error()}}
	}
	return nil
}

func openExtractField(c extractFieldConfig) (edit, error) {
	path, err := c.path(c.Field)
	return func(_ *connect.Record, v connect.Value) (connect.Value, error) { return path.find(v) }, err
}
