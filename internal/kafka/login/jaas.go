package login

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A jaasEntry is a login module and its options.
type jaasEntry struct {
	module  string
	options map[string]string
}

// A jaasToken is a word, the text between quotes, or one of = and ;.
type jaasToken struct {
	text string
	mark bool // = or ;
	at   int
}

var (
	// Bare words take more characters than Java's do, but end where a comment starts.
	// A no-break space or a BOM, as web pages and editors leave them, is a space.
	jaasLexeme = regexp.MustCompile(`(?s)^(?:([\s\x{a0}\x{feff}]+|//[^\r\n]*|/\*.*?\*/)|([=;])|"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s\x{a0}\x{feff}=;"'/\\]+))`)
	jaasEscape = regexp.MustCompile(`(?s)\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
	jaasFlags  = []string{"required", "requisite", "sufficient", "optional"}
)

const longestJAAS = 64 << 10

// parseJAAS reads sasl.jaas.config. Any part of it may be a secret, so errors
// give a position and never the text.
func parseJAAS(text string) (jaasEntry, error) {
	tokens, err := lexJAAS(text)
	if err != nil {
		return jaasEntry{}, err
	}
	if len(tokens) < 2 || tokens[0].mark || !slices.Contains(jaasFlags, strings.ToLower(tokens[1].text)) {
		return jaasEntry{}, errors.New("must start with a login module and a flag, as in: org.apache.kafka.common.security.scram.ScramLoginModule required")
	}
	entry := jaasEntry{module: tokens[0].text, options: map[string]string{}}
	rest := tokens[2:]
	for len(rest) > 0 && !rest[0].is(";") {
		if len(rest) < 3 || rest[0].mark || !rest[1].is("=") || rest[2].mark {
			return jaasEntry{}, fmt.Errorf(`has no name="value" at byte %d; put each value in double quotes`, rest[0].at)
		}
		entry.options[rest[0].text], rest = rest[2].text, rest[3:]
	}
	switch len(rest) {
	case 0:
		return jaasEntry{}, errors.New("must end with a semicolon")
	case 1:
		return entry, nil
	}
	return jaasEntry{}, fmt.Errorf("goes on after the semicolon at byte %d; give one login module", rest[0].at)
}

// Options returns those of a value of sasl.jaas.config, or none if it cannot be parsed.
func Options(jaas string) map[string]string {
	entry, _ := parseJAAS(jaas)
	return entry.options
}

func (t jaasToken) is(mark string) bool { return t.mark && t.text == mark }

func lexJAAS(text string) ([]jaasToken, error) {
	if len(text) > longestJAAS {
		return nil, fmt.Errorf("is longer than %d KiB", longestJAAS>>10)
	}
	var tokens []jaasToken
	for at := 0; at < len(text); {
		m := jaasLexeme.FindStringSubmatch(text[at:])
		if m == nil {
			return nil, fmt.Errorf("has an unclosed quote or comment, or a stray slash, at byte %d; put each value in double quotes", at)
		}
		if m[1] == "" {
			quoted := jaasEscape.ReplaceAllStringFunc(m[3]+m[4], unescapeJAAS)
			tokens = append(tokens, jaasToken{text: m[2] + quoted + m[5], mark: m[2] != "", at: at})
		}
		at += len(m[0])
	}
	return tokens, nil
}

// unescapeJAAS follows Java's StreamTokenizer.
func unescapeJAAS(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}
