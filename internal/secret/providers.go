// Package secret keeps secrets out of what a worker stores and shows.
//
// [Providers] resolve placeholders such as ${file:/path:key}, a [Redactor]
// takes the values that they gave out of text, and a [Masker] hides the secrets
// that a config holds literally.
package secret

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// Hidden stands in for a secret.
const Hidden = "[hidden]"

// Config is the keys of a worker's config that set up its providers.
type Config struct {
	Names     []string                  `key:"config.providers" doc:"The names that placeholders may use, as in ${NAME:path:key}."`
	Providers map[string]providerConfig `key:"config.providers.<name>"`
}

type providerConfig struct {
	Class   string   `key:"class" doc:"FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider, with or without its Java package. The names file, dir and env need none."`
	Paths   []string `key:"param.allowed.paths" doc:"The files and directories that a file or directory provider may read. Unset, all, with a warning."`
	Pattern string   `key:"param.allowlist.pattern" doc:"A regular expression for the whole name of each variable that an environment provider may read. Unset, all, with a warning."`
}

const (
	fileClass = "FileConfigProvider"
	dirClass  = "DirectoryConfigProvider"
	envClass  = "EnvVarConfigProvider"
)

var usualClass = map[string]string{"file": fileClass, "dir": dirClass, "env": envClass}

// A lookup returns the value of ${provider:path:key}. Its error quotes no value.
type lookup func(path, key string) (string, error)

// Providers are the sources of a worker's secrets, by name. They keep nothing:
// each lookup reads anew.
type Providers struct{ byName map[string]lookup }

// NewProviders reads the keys of [Config] from a worker's config.
func NewProviders(worker map[string]string) (Providers, []connect.Problem) {
	config, problems := connect.ParseConfig[Config](worker)
	providers := Providers{map[string]lookup{}}
	for _, name := range config.Names {
		look, ofProvider := config.Providers[name].open(name)
		if look != nil {
			providers.byName[name] = look
		}
		for _, p := range ofProvider {
			p.Key = "config.providers." + name + "." + p.Key
			problems = append(problems, p)
		}
	}
	return providers, problems
}

func (c providerConfig) open(name string) (lookup, []connect.Problem) {
	unlimited := func(key, what string, limited bool) []connect.Problem {
		if limited {
			return nil
		}
		return []connect.Problem{{Key: key, Warning: true, Message: "is not set, so whoever may create a connector can have any " + what + " of this worker sent to a server; set it"}}
	}
	class := cmp.Or(c.Class[strings.LastIndex(c.Class, ".")+1:], usualClass[name])
	switch {
	case strings.EqualFold(class, fileClass):
		return allowedPaths(c.Paths).property, unlimited("param.allowed.paths", "properties file", len(c.Paths) > 0)
	case strings.EqualFold(class, dirClass):
		return allowedPaths(c.Paths).content, unlimited("param.allowed.paths", "file", len(c.Paths) > 0)
	case strings.EqualFold(class, envClass):
		allowed, err := regexp.Compile("^(?:" + cmp.Or(c.Pattern, ".*") + ")$")
		if err != nil {
			return nil, []connect.Problem{{Key: "param.allowlist.pattern", Message: "is not a regular expression that Go reads: " + err.Error()}}
		}
		return variables(allowed), unlimited("param.allowlist.pattern", "environment variable", c.Pattern != "")
	}
	return nil, []connect.Problem{{Key: "class", Message: fmt.Sprintf("must be %s, %s or %s; have other stores write a file", fileClass, dirClass, envClass)}}
}

func variables(allowed *regexp.Regexp) lookup {
	return func(path, name string) (string, error) {
		if path != "" {
			return "", errors.New("has a path; write ${provider:NAME}")
		}
		if !allowed.MatchString(name) {
			return "", errors.New("is outside the provider's allowlist.pattern; have the worker's config allow it")
		}
		value, set := os.LookupEnv(name)
		if !set {
			return "", errors.New("is not set in the worker's environment; set it, and restart the worker")
		}
		return value, nil
	}
}
