package transform

import (
	"errors"
	"fmt"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// fieldOptions are the keys of every transform that reads fields.
type fieldOptions struct {
	Syntax      string `key:"field.syntax.version" default:"V1" oneof:"V1,V2" doc:"V1 takes a field's name as written. V2 reads dots as nesting, with backticks around a name that holds one."`
	UseDefaults bool   `key:"replace.null.with.default" default:"true" doc:"Whether a null field reads as its schema's default, when there is one."`
}

// A fieldPath names a field, which may be nested.
type fieldPath struct {
	text        string
	steps       []string
	useDefaults bool
}

func (o fieldOptions) path(text string) (p fieldPath, err error) {
	p = fieldPath{text: text, steps: []string{text}, useDefaults: o.UseDefaults}
	if o.Syntax == "V2" {
		p.steps, err = splitPath(text)
	}
	return p, err
}

// Within backticks, one that touches a dot is written with a backslash before it.
var unescapeBackticks = strings.NewReplacer("\\`.", "`.", ".\\`", ".`")

func splitPath(text string) ([]string, error) {
	var steps []string
	for text != "" {
		var step string
		if quoted, ok := strings.CutPrefix(text, "`"); ok {
			end := closingBacktick(quoted)
			if end < 0 {
				return nil, errors.New("has a backtick that is never closed; write a name with a dot as `a.b`")
			}
			step, text = unescapeBackticks.Replace(quoted[:end]), strings.TrimPrefix(quoted[end+1:], ".")
		} else {
			step, text, _ = strings.Cut(text, ".")
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func closingBacktick(text string) int {
	for i := range len(text) {
		if text[i:] == "`" || strings.HasPrefix(text[i:], "`.") && !strings.HasSuffix(text[:i], `\`) {
			return i
		}
	}
	return -1
}

// find returns the field of v. Inside a null, or absent with no schema, it is null.
func (p fieldPath) find(v connect.Value) (connect.Value, error) {
	for _, step := range p.steps {
		switch s := v.Schema(); {
		case v.IsNull():
			return connect.Value{}, nil
		case v.Type() == connect.TypeMap:
			v = entryOf(v, step)
		case v.Type() != connect.TypeStruct:
			return v, p.blame("needs a struct or a JSON object, and got " + v.Type().String() + "; check the converter")
		case s != nil && s.Field(step) == nil:
			return v, p.blame("is not in the record's schema")
		default:
			v, _ = v.Field(step)
			v = v.WithSchema(s.Field(step))
		}
		if s := v.Schema(); v.IsNull() && s != nil && p.useDefaults {
			v = s.Default.WithSchema(s)
		}
	}
	return v, nil
}

func entryOf(m connect.Value, key string) connect.Value {
	var values *connect.Schema
	if s := m.Schema(); s != nil {
		values = s.Items
	}
	for _, e := range m.Entries() {
		if e.Key.Equal(connect.String(key)) {
			return e.Value.WithSchema(values)
		}
	}
	return connect.Value{}
}

func (p fieldPath) blame(reason string) error {
	return &connect.Error{Kind: connect.KindBadRecord, Field: p.text, Message: fmt.Sprintf("field %q %s", p.text, reason)}
}
