package krb5

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	defaultConfigPath = "/etc/krb5.conf"
	deepestInclude    = 5
)

// A Config holds the values of krb5.conf, by their section and names in the order read.
//
// gokrb5's own reader follows no include, keeps only the last [realms] section,
// and panics on a block inside a realm.
type Config struct{ values map[[3]string][]string }

var (
	includeLine = regexp.MustCompile(`^(include|includedir)\s+([^=\s].*)$`)
	sectionLine = regexp.MustCompile(`^\[\s*([^\]\s]+)\s*\]`)
	valueLine   = regexp.MustCompile(`^([^=\s]+)\s*=\s*(.*)$`)
	comment     = regexp.MustCompile(`(^|\s)[#;].*`)

	// What editors and web pages leave in a file.
	plainText = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\uFEFF", "")

	// The files of a directory that count, which leaves out editors' and packagers' backups.
	includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)
)

// LoadConfig reads the files that KRB5_CONFIG lists, or else /etc/krb5.conf.
func LoadConfig() (Config, error) {
	c := Config{map[[3]string][]string{}}
	paths := filepath.SplitList(cmp.Or(os.Getenv("KRB5_CONFIG"), defaultConfigPath))
	paths = slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	})
	if len(paths) == 0 {
		return c, fmt.Errorf("found no krb5.conf at %s; set KRB5_CONFIG to its path", cmp.Or(os.Getenv("KRB5_CONFIG"), defaultConfigPath))
	}
	for _, path := range paths {
		if err := c.read(path, 0); err != nil {
			return c, fmt.Errorf("read krb5.conf: %w", err)
		}
	}
	return c, nil
}

func (c Config) read(path string, depth int) error {
	if depth > deepestInclude {
		return fmt.Errorf("%s is included more than %d deep; remove the loop", path, deepestInclude)
	}
	data, err := readFile(path)
	if err != nil {
		return err
	}
	return c.parse(path, string(data), func(directive, target string) error {
		if directive == "include" {
			return c.read(target, depth+1)
		}
		entries, err := os.ReadDir(target)
		if errors.Is(err, fs.ErrNotExist) { // usual where a host's krb5.conf is mounted in a container
			return nil
		}
		for _, entry := range entries {
			if err == nil && !entry.IsDir() && includedName.MatchString(entry.Name()) {
				err = c.read(filepath.Join(target, entry.Name()), depth+1)
			}
		}
		return err
	})
}

// parse gives only the number of a bad line, since the file may be a keytab named by mistake.
func (c Config) parse(path, text string, include func(directive, target string) error) error {
	var section, awaitsBrace string
	var blocks []string
	for i, line := range strings.Split(plainText.Replace(text), "\n") {
		line = strings.TrimSpace(comment.ReplaceAllString(line, ""))
		if line == "" {
			continue
		}
		directive, header, pair := includeLine.FindStringSubmatch(line), sectionLine.FindStringSubmatch(line), valueLine.FindStringSubmatch(line)
		opened := awaitsBrace
		awaitsBrace = ""
		switch {
		case directive != nil:
			if err := include(directive[1], directive[2]); err != nil {
				return err
			}
		case header != nil && len(blocks) == 0:
			section = strings.ToLower(header[1])
		case section == "": // MIT Kerberos passes over what precedes the first section
		case line == "{" && opened != "":
			blocks = append(blocks, opened)
		case line[0] == '}' && len(blocks) > 0:
			blocks = blocks[:len(blocks)-1]
		case pair == nil:
			return fmt.Errorf("line %d of %s is not name = value, or a brace before it is unpaired", i+1, path)
		case pair[2] == "":
			awaitsBrace = pair[1]
		case pair[2] == "{":
			blocks = append(blocks, pair[1])
		case pair[2][0] == '{':
			return fmt.Errorf("line %d of %s goes on after its brace; put each value on a line of its own", i+1, path)
		case len(blocks) <= 1: // nothing deeper concerns a client
			key := [3]string{section, strings.Join(blocks, ""), strings.ToLower(strings.TrimSuffix(pair[1], "*"))} // the star marks a value as final
			c.values[key] = append(c.values[key], strings.Trim(pair[2], `"'`))
		}
	}
	if section == "" && strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s is not UTF-8 text", path)
	}
	return nil
}

// first returns the value that counts where a name has several, or "".
func (c Config) first(section, name string) string {
	return cmp.Or(c.values[[3]string{section, "", name}]...)
}

// realmOf returns the realm of a host's services, or "".
func (c Config) realmOf(host string) string {
	// As in MIT Kerberos: a.example.com, .example.com, example.com, .com, com.
	for name := host; name != ""; {
		if realm := c.first("domain_realm", name); realm != "" {
			return realm
		}
		dot := strings.IndexByte(name, '.')
		if dot < 0 {
			break
		}
		name = name[max(dot, 1):]
	}
	return c.first("libdefaults", "default_realm")
}

// listedKDCs returns a realm's KDCs as host:port. It leaves out those behind an HTTPS proxy.
func (c Config) listedKDCs(realm string) []string {
	var addresses []string
	for _, value := range c.values[[3]string{"realms", realm, "kdc"}] {
		for address := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
			address = strings.TrimPrefix(strings.TrimPrefix(address, "tcp/"), "udp/")
			if _, _, err := net.SplitHostPort(address); err != nil {
				address = net.JoinHostPort(strings.Trim(address, "[]"), "88")
			}
			if !strings.Contains(address, "/") {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

func (c Config) findsKDCsInDNS() bool {
	value := cmp.Or(c.first("libdefaults", "dns_lookup_kdc"), c.first("libdefaults", "dns_fallback"))
	return !slices.Contains([]string{"false", "no", "n", "off", "0", "nil"}, strings.ToLower(value))
}
