package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/connectd-io/connectd/connect"
)

// UnknownKeys reports the keys of props that are none of keys. One that is
// nearly a key that is not set is an error, since its value was meant to count.
// Any other is a warning.
func UnknownKeys(props map[string]string, keys []connect.Key) []connect.Problem {
	var unset []string
	for _, k := range keys {
		names := append([]string{k.Name}, k.Aliases...)
		if !k.Inert && !slices.ContainsFunc(names, func(name string) bool { return props[name] != "" }) {
			unset = append(unset, names...)
		}
	}
	var problems []connect.Problem
	for _, name := range slices.Sorted(maps.Keys(props)) {
		if declares(keys, name) {
			continue
		}
		if meant, ok := nearest(name, unset); ok {
			problems = append(problems, connect.Problem{Key: name, Message: "is not a key; did you mean " + meant + "?"})
		} else {
			problems = append(problems, connect.Problem{Key: name, Message: "is not a key that connectd knows here, and has no effect", Warning: true})
		}
	}
	return problems
}

// unknownWithin is UnknownKeys for the keys that have one of the prefixes.
func unknownWithin(props map[string]string, keys []connect.Key, prefixes ...string) []connect.Problem {
	return slices.DeleteFunc(UnknownKeys(props, keys), func(p connect.Problem) bool { return !hasPrefix(p.Key, prefixes) })
}

func hasPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// nearest returns the candidate that typed is most likely a slip for.
func nearest(typed string, candidates []string) (meant string, ok bool) {
	typed = strings.ToLower(strings.TrimSpace(typed))
	limit := min(2, len(typed)/3)
	for _, candidate := range candidates {
		if max(len(typed)-len(candidate), len(candidate)-len(typed)) > limit {
			continue
		}
		if distance := levenshtein.ComputeDistance(typed, strings.ToLower(candidate)); distance <= limit {
			meant, ok, limit = candidate, true, distance-1
		}
	}
	return meant, ok
}
