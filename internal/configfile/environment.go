package configfile

import "strings"

// Override sets a worker key for each CONNECT_* variable in environ, whose
// entries are NAME=value. Names map as in Confluent's container images: _ is a
// dot, __ an underscore and ___ a hyphen.
func Override(config map[string]string, environ []string) {
	punctuation := strings.NewReplacer("___", "-", "__", "_", "_", ".")
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if key, ok := strings.CutPrefix(name, "CONNECT_"); ok && key != "" {
			config[punctuation.Replace(strings.ToLower(key))] = strings.TrimSpace(value)
		}
	}
}
