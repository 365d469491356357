package converter

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/converter/internal/datum"
)

func numberPlugins() []connect.Plugin {
	plugin := func(name string, t connect.Type, size int) connect.Plugin {
		doc := fmt.Sprintf("One %s in %d bits, big-endian.", t, 8*size)
		return declare("converters", name, doc, stateless(numberConverter{name, optional(t), size}))
	}
	return []connect.Plugin{
		plugin("BooleanConverter", connect.TypeBool, 1),
		plugin("ShortConverter", connect.TypeInt16, 2),
		plugin("IntegerConverter", connect.TypeInt32, 4),
		plugin("LongConverter", connect.TypeInt64, 8),
		plugin("FloatConverter", connect.TypeFloat32, 4),
		plugin("DoubleConverter", connect.TypeFloat64, 8),
	}
}

type numberConverter struct {
	name   string
	schema *connect.Schema
	size   int
}

func (c numberConverter) Decode(_ context.Context, _ string, data []byte) (connect.Value, error) {
	if data == nil {
		return connect.Value{}, nil
	}
	if len(data) != c.size {
		return connect.Value{}, connect.BadRecordf("%s needs a length of %d bytes, and got %d", c.name, c.size, len(data))
	}
	var word [8]byte
	copy(word[:], data)
	n := int64(binary.BigEndian.Uint64(word[:])) >> (64 - 8*c.size)

	var v connect.Value
	switch c.schema.Type {
	case connect.TypeBool:
		if n != 0 && n != 1 {
			return v, connect.BadRecordf("%s needs a byte that is 0 or 1", c.name)
		}
		v = connect.Bool(n == 1)
	case connect.TypeFloat32:
		v = connect.Float32(math.Float32frombits(uint32(n)))
	case connect.TypeFloat64:
		v = connect.Float64(math.Float64frombits(uint64(n)))
	default:
		v, _ = datum.IntOfType(c.schema.Type, n)
	}
	return v.WithSchema(c.schema), nil
}

func (c numberConverter) Encode(_ context.Context, _ string, v connect.Value) ([]byte, error) {
	if v.IsNull() {
		return nil, nil
	}
	bits, fits := c.bits(v)
	if !fits {
		return nil, connect.BadRecordf("%s writes only %s, which cannot hold this %s", c.name, c.schema.Type, v.Type())
	}
	return binary.BigEndian.AppendUint64(nil, bits)[8-c.size:], nil
}

func (c numberConverter) bits(v connect.Value) (bits uint64, fits bool) {
	switch want := c.schema.Type; {
	case want == connect.TypeBool && v.Bool():
		return 1, true
	case want.IsInt() && v.Type().IsInt():
		_, fits = datum.IntOfType(want, v.Int())
		return uint64(v.Int()), fits
	case want == connect.TypeFloat32:
		return uint64(math.Float32bits(float32(v.Float()))), v.Type() == want
	case want == connect.TypeFloat64 && v.Type() == connect.TypeDecimal: // a fraction in JSON with no schema
		f, err := strconv.ParseFloat(v.Text(), 64)
		return math.Float64bits(f), err == nil
	case want == connect.TypeFloat64:
		return math.Float64bits(v.Float()), datum.IsFloat(v.Type())
	default:
		return 0, v.Type() == want
	}
}
