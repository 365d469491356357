package sfapi

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Now reads the org's clock, to the second, off the cheapest query of object.
func (c *Client) Now(ctx context.Context, object string) (time.Time, error) {
	soql, err := Select(object, "Id")
	if err != nil {
		return time.Time{}, err
	}
	r := request{what: "read the org's clock", method: http.MethodGet, path: "/query/?q=" + url.QueryEscape(soql+" LIMIT 1")}
	resp, err := c.send(ctx, r)
	if err != nil {
		return time.Time{}, err
	}
	defer resp.Body.Close()
	now, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		return now, garbled(r.what)
	}
	return now, nil
}
