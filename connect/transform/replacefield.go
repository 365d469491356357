package transform

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

type replaceFieldConfig struct {
	Exclude []string `key:"exclude" alias:"blacklist" doc:"Fields to drop. It wins over include."`
	Include []string `key:"include" alias:"whitelist" doc:"The only fields to keep."`
	Renames []string `key:"renames" doc:"old:new pairs, applied after exclude and include."`
	nullOptions
}

func (c replaceFieldConfig) renames() (map[string]string, error) {
	renames := map[string]string{}
	for _, pair := range c.Renames {
		from, to, _ := strings.Cut(pair, ":")
		if from, to = strings.TrimSpace(from), strings.TrimSpace(to); from == "" || to == "" || strings.Contains(to, ":") {
			return nil, fmt.Errorf("has %q; write each as old:new", pair)
		}
		renames[from] = to
	}
	return renames, nil
}

func (c replaceFieldConfig) Validate() []connect.Problem {
	_, err := c.renames()
	return problem("renames", err)
}

func (c replaceFieldConfig) keeps(name string) bool {
	return !slices.Contains(c.Exclude, name) && (len(c.Include) == 0 || slices.Contains(c.Include, name))
}

func openReplaceField(c replaceFieldConfig) (edit, error) {
	renames, err := c.renames()
	schemas := newDerivation(func(s *connect.Schema) (*connect.Schema, error) {
		var fields []connect.SchemaField
		for _, f := range s.Fields {
			if c.keeps(f.Name) {
				fields = append(fields, connect.SchemaField{Name: cmp.Or(renames[f.Name], f.Name), Schema: f.Schema})
			}
		}
		return structLike(s, fields)
	})
	return func(_ *connect.Record, v connect.Value) (connect.Value, error) {
		if v.IsNull() {
			return v, nil
		}
		fields, err := c.members(v)
		if err != nil {
			return v, err
		}
		fields = slices.DeleteFunc(fields, func(f connect.Field) bool { return !c.keeps(f.Name) })
		for i, f := range fields {
			fields[i].Name = cmp.Or(renames[f.Name], f.Name)
		}
		for _, name := range renames {
			if first := indexOf(fields, name); first >= 0 && indexOf(fields[first+1:], name) >= 0 {
				return v, blame(name, "would be in the record twice; exclude one of them")
			}
		}
		return schemas.describe(connect.Struct(fields...), v)
	}, err
}
