package salesforce

import (
	"strings"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
)

// An assignment is a value that a record gives to a field. A null clears it.
type assignment struct {
	field *sfapi.Field
	value connect.Value
}

// assignments flattens addresses, names and locations, which change events nest
// and writes do not. A change event's nulls only say that a field is not in the
// event: those that it clears are in a header.
func (m *changeMapper) assignments(members, headers []connect.Field) []assignment {
	isChangeEvent := !memberNamed(headers, "sf.change.type").IsNull()
	nulled := strings.Split(memberNamed(headers, "sf.nulled.fields").Text(), ",")
	all := make([]assignment, 0, len(members))
	for _, member := range members {
		if isMetadata(member.Name) || hasName(m.config.IgnoreFields, member.Name) {
			continue
		}
		f, found := m.object.Field(member.Name), m.partsOf(member)
		if len(found) == 0 && f != nil {
			found = []assignment{{f, member.Value}}
		} else if len(found) == 0 {
			m.skipped.field(member.Name)
		}
		for _, a := range found {
			if !isChangeEvent || !a.value.IsNull() {
				all = append(all, a)
			}
		}
		if isChangeEvent {
			all = append(all, m.cleared(member, nulled)...)
		}
	}
	return all
}

// cleared returns the nulls that paths such as Phone or BillingAddress.City put in one member.
func (m *changeMapper) cleared(member connect.Field, paths []string) (nulls []assignment) {
	if t := member.Value.Type(); t != connect.TypeNull && t != connect.TypeStruct && t != connect.TypeMap {
		return nil // a transform has filled it since
	}
	for _, path := range paths {
		name, part, nested := strings.Cut(path, ".")
		if nested {
			if f := m.partOf(name, part); f != nil && (name == member.Name || f.Name == member.Name) {
				nulls = append(nulls, assignment{field: f})
			}
		} else if name == member.Name {
			for i, f := range m.object.Fields {
				if f.Name == name || f.CompoundFieldName == name {
					nulls = append(nulls, assignment{field: &m.object.Fields[i]})
				}
			}
		}
	}
	return nulls
}

func (m *changeMapper) partsOf(member connect.Field) (parts []assignment) {
	if t := member.Value.Type(); t != connect.TypeStruct && t != connect.TypeMap {
		return nil
	}
	nested, _ := membersOf(member.Value)
	for _, n := range nested {
		if f := m.partOf(member.Name, n.Name); f != nil {
			parts = append(parts, assignment{f, n.Value})
		}
	}
	return parts
}

// partOf finds the field behind a member of a compound one.
func (m *changeMapper) partOf(compound, part string) *sfapi.Field {
	for _, name := range []string{part, strings.TrimSuffix(compound, "Address") + part, strings.TrimSuffix(compound, "c") + part + "__s"} {
		if f := m.object.Field(name); f != nil && strings.EqualFold(f.CompoundFieldName, compound) {
			return f
		}
	}
	return nil
}
