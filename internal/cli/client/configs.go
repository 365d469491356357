package client

import (
	"context"
	"net/http"
)

// Configs returns the config of every connector, by name.
func (c *Client) Configs(ctx context.Context) (map[string]map[string]string, error) {
	var all map[string]struct {
		Info struct {
			Config map[string]string `json:"config"`
		} `json:"info"`
	}
	if _, err := c.call(ctx, http.MethodGet, "/connectors?expand=info", nil, &all); err != nil {
		return nil, err
	}
	configs := map[string]map[string]string{}
	for name, connector := range all {
		configs[name] = connector.Info.Config
	}
	return configs, nil
}
