package protobuf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/converter/internal/datum"
)

const header = "syntax = \"proto3\";\n"

var scalarWords = [connect.TypeStruct + 1]string{
	connect.TypeBool: "bool", connect.TypeInt8: "int32", connect.TypeInt16: "int32", connect.TypeInt32: "int32", connect.TypeInt64: "int64",
	connect.TypeFloat32: "float", connect.TypeFloat64: "double", connect.TypeString: "string", connect.TypeBytes: "bytes",
}

// Describe returns the .proto text of s, which is finite.
func (o Options) Describe(s *connect.Schema) (datum.Source, *datum.Mismatch) {
	if word := scalarWords[s.Type]; word != "" {
		return describeWrapper(word), nil
	}
	if s.Type != connect.TypeStruct {
		return datum.Source{}, datum.Mismatchf("a message stands for a struct or a plain scalar, and this is %s; wrap it with HoistField", s.Type)
	}
	fullName, m := datum.LegalFullName(cmp.Or(s.Name, defaultName+"1"), o.Scrub)
	if m != nil {
		return datum.Source{}, m
	}
	namespace, name := datum.SplitName(fullName)
	d := describer{Options: o, imports: map[string]bool{}, shadowed: slices.Contains(strings.Split(fullName, ".")[1:], "confluent")}
	body, m := d.message(name, s.Fields, "")
	text := header
	if namespace != "" {
		text += "package " + namespace + ";\n"
	}
	for _, file := range slices.Sorted(maps.Keys(d.imports)) {
		text += "import \"" + file + "\";\n"
	}
	return datum.Source{Name: fullName, Text: text + "\n" + body}, m
}

// describeWrapper gives the whole file, so that the wrapper has its usual index.
func describeWrapper(word string) datum.Source {
	source := datum.Source{Name: wrapperOf(word), Text: header + "package google.protobuf;\n\n"}
	for _, w := range wrappers {
		source.Text += fmt.Sprintf("message %s {\n  %s value = 1;\n}\n", w.name, w.scalar)
	}
	return source
}

func wrapperOf(word string) string {
	if i := slices.IndexFunc(wrappers, func(w wrapper) bool { return w.scalar == word }); i >= 0 {
		return wrappers[i].fullName()
	}
	return ""
}

type describer struct {
	Options
	imports  map[string]bool
	shadowed bool // the package has a part that hides the package confluent
	unnamed  int
}

// A scope is a message that is being written.
type scope struct {
	indent       string
	body, nested strings.Builder
	names        map[string]bool
	structs      map[string]*connect.Schema // by the name of their message
	reserved     map[int]bool               // numbers that fields asked for, and whether one has it yet
	last         int
}

func isUnion(s *connect.Schema) bool {
	return s.Type == connect.TypeStruct && strings.HasPrefix(s.Name, unionPrefix)
}

func (d *describer) message(name string, fields []connect.SchemaField, indent string) (string, *datum.Mismatch) {
	sc := &scope{indent: indent + "  ", names: map[string]bool{}, structs: map[string]*connect.Schema{}, reserved: map[int]bool{}}
	sc.reserve(fields)
	for _, f := range fields {
		if m := d.member(sc, f); m != nil {
			return "", m.In(f.Name)
		}
	}
	return indent + "message " + name + " {\n" + sc.body.String() + sc.nested.String() + indent + "}\n", nil
}

func (sc *scope) reserve(fields []connect.SchemaField) {
	for _, f := range fields {
		if sc.names[datum.Scrub(f.Name)] = true; isUnion(f.Schema) {
			sc.reserve(f.Schema.Fields)
		} else if tag, err := strconv.Atoi(datum.Parameter(f.Schema, tagParameter)); err == nil {
			sc.reserved[tag] = false
		}
	}
}

// number keeps the number of a field that came from Protobuf, and otherwise counts.
func (sc *scope) number(s *connect.Schema) int {
	if tag, err := strconv.Atoi(datum.Parameter(s, tagParameter)); err == nil && !sc.reserved[tag] {
		sc.reserved[tag] = true
		return tag
	}
	for {
		sc.last++
		if _, asked := sc.reserved[sc.last]; !asked && (sc.last < int(protowire.FirstReservedNumber) || sc.last > int(protowire.LastReservedNumber)) {
			return sc.last
		}
	}
}

func (d *describer) member(sc *scope, f connect.SchemaField) *datum.Mismatch {
	if !isUnion(f.Schema) {
		return d.field(sc, f, false)
	}
	_, name := datum.SplitName(f.Schema.Name)
	fmt.Fprintf(&sc.body, "%soneof %s {\n", sc.indent, datum.Scrub(name))
	for _, choice := range f.Schema.Fields {
		sc.body.WriteString("  ")
		if m := d.field(sc, choice, true); m != nil {
			return m.In(choice.Name)
		}
	}
	sc.body.WriteString(sc.indent + "}\n")
	return nil
}

func (d *describer) field(sc *scope, f connect.SchemaField, inOneof bool) *datum.Mismatch {
	name, m := datum.LegalName(f.Name, d.Scrub)
	if m != nil {
		return m
	}
	s, label := f.Schema, ""
	if s.Type == connect.TypeArray || s.Type == connect.TypeMap {
		label = "repeated "
	}
	if s.Type == connect.TypeArray {
		if s = s.Items; s.Type == connect.TypeArray || s.Type == connect.TypeMap {
			return datum.Mismatchf("a repeated field cannot hold an array or a map")
		}
	}
	word, isScalar, m := d.typeOf(sc, name, s)
	switch nullable := isScalar && s.Optional && label == "" && !inOneof; {
	case m != nil:
		return m
	case nullable && d.Wrappers && wrapperOf(word) != "":
		word, d.imports["google/protobuf/wrappers.proto"] = "."+wrapperOf(word), true
	case nullable && d.Optional:
		label = "optional "
	}
	fmt.Fprintf(&sc.body, "%s%s%s %s = %d%s;\n", sc.indent, label, word, name, sc.number(f.Schema), d.meta(s))
	return nil
}

func (d *describer) typeOf(sc *scope, field string, s *connect.Schema) (word string, isScalar bool, m *datum.Mismatch) {
	for _, known := range knownTypes[knownDecimal:] {
		if known.typ == s.Type {
			d.imports[known.file] = true
			return "." + known.name, false, nil
		}
	}
	switch s.Type {
	case connect.TypeMap:
		// A message of its own takes keys and values that map<> does not, in the same bytes.
		word = sc.free(strings.ToUpper(field[:1])+field[1:], "Entry")
		pair := []connect.SchemaField{{Name: "key", Schema: s.Keys}, {Name: "value", Schema: s.Items}}
		return word, false, d.nest(sc, word, pair)
	case connect.TypeStruct:
		for name, known := range sc.structs {
			if known.Name == s.Name && datum.SameFields(known, s) {
				return name, false, nil
			}
		}
		_, word = datum.SplitName(s.Name)
		if word == "" {
			d.unnamed++
			word = defaultName + strconv.Itoa(d.unnamed+1)
		}
		if word = datum.Scrub(word); word == strings.ToLower(word) || strings.HasSuffix(word, "Entry") { // a keyword, or a map's name
			word += "Message"
		}
		word = sc.free(word, "")
		sc.structs[word] = s
		return word, false, d.nest(sc, word, s.Fields)
	}
	word = scalarWords[s.Type]
	for kind, t := range scalarTypes {
		if own := datum.Parameter(s, typeParameter); t == s.Type && t.IsInt() && own == protoreflect.Kind(kind).String() {
			word = own
		}
	}
	return word, true, nil
}

// free takes a name that nothing in the scope has.
func (sc *scope) free(stem, suffix string) string {
	for sc.names[stem+suffix] {
		stem += "Message"
	}
	sc.names[stem+suffix] = true
	return stem + suffix
}

func (d *describer) nest(sc *scope, name string, fields []connect.SchemaField) *datum.Mismatch {
	text, m := d.message(name, fields, sc.indent)
	sc.nested.WriteString(text)
	return m
}

// meta returns a field's options, which hold what its type does not say.
func (d *describer) meta(s *connect.Schema) string {
	var params []string
	add := func(key, value string) {
		if value != "" {
			params = append(params, fmt.Sprintf("{key: %s, value: %s}", quote(key), quote(value)))
		}
	}
	switch s.Type {
	case connect.TypeInt8, connect.TypeInt16:
		add("connect.type", s.Type.String())
	case connect.TypeDecimal:
		add("precision", datum.Parameter(s, datum.PrecisionParameter))
		add("scale", strconv.Itoa(s.Scale))
	}
	if d.Metadata && s.Type != connect.TypeMap {
		if !strings.HasPrefix(s.Name, datum.LogicalPrefix) {
			if add(metaName, s.Name); s.Version != 0 {
				add(metaVersion, strconv.Itoa(s.Version))
			}
		}
		for _, p := range s.Parameters {
			if p.Name != tagParameter && p.Name != typeParameter && (s.Type != connect.TypeDecimal || p.Name != "scale" && p.Name != datum.PrecisionParameter) {
				add(metaParameter+p.Name, p.Value.Text())
			}
		}
	}
	if len(params) == 0 {
		return ""
	}
	option := "confluent.field_meta"
	if d.imports["confluent/meta.proto"] = true; d.shadowed {
		option = "." + option
	}
	return fmt.Sprintf(" [(%s) = {params: [%s]}]", option, strings.Join(params, ", "))
}

// quote uses only the escapes that every parser of .proto text knows.
func quote(text string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(text) {
		if b < ' ' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}
