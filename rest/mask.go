package rest

import (
	"net/http"
	"slices"
)

// shownConfig returns a config as the request's caller may see it.
func (a api) shownConfig(r *http.Request, config map[string]string) map[string]string {
	if caller, _ := CallerOf(r.Context()); caller.SeesSecrets {
		return config
	}
	return a.worker.Mask(config)
}

// shown returns a connector as the request's caller may see it.
func (a api) shown(r *http.Request, c Connector) Connector {
	c.Config, c.Tasks = a.shownConfig(r, c.Config), slices.Clone(c.Tasks)
	for i, t := range c.Tasks {
		c.Tasks[i].Config = a.shownConfig(r, t.Config)
	}
	return c
}
