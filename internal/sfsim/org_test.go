package sfsim

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const api = "/services/data/v60.0"

// org is a simulator with a client that has logged in.
type org struct {
	*Server
	t      *testing.T
	client *http.Client
	token  string
}

func start(t *testing.T, options Options) *org {
	t.Helper()
	options.Objects = append(options.Objects, Sample(), Reading(), OrderPlaced())
	s, err := Listen("127.0.0.1:0", options)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	// On a reused connection, net/http would repeat a dropped GET by itself.
	o := &org{Server: s, t: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	o.token = o.login("grant_type=client_credentials&client_id=dev&client_secret=dev")["access_token"]
	return o
}

// clock stands still until it is moved.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time {
	return time.Date(2024, time.January, 31, 9, 30, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

type answer struct {
	status int
	header http.Header
	body   string
}

func (o *org) try(ctx context.Context, method, path, contentType, body string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, o.URL()+path, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Authorization", "Bearer "+o.token)
	request.Header.Set("Content-Type", contentType)
	response, err := o.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}, err
}

func (o *org) send(method, path, contentType, body string) answer {
	o.t.Helper()
	a, err := o.try(patient(o.t), method, path, contentType, body)
	check(o.t, err)
	return a
}

func (o *org) do(method, path, body string) answer {
	o.t.Helper()
	return o.send(method, api+path, "application/json", body)
}

func (o *org) login(form string) map[string]string {
	o.t.Helper()
	return parse[map[string]string](o.t, o.send("POST", "/services/oauth2/token", "application/x-www-form-urlencoded", form))
}

func (o *org) soql(query string) answer {
	o.t.Helper()
	return o.do("GET", "/query/?q="+url.QueryEscape(query), "")
}

func (o *org) insert(object string, rows ...Row) []string {
	o.t.Helper()
	ids, err := o.Insert(object, rows...)
	check(o.t, err)
	return ids
}

// code is the errorCode of a refused request, or else its whole body.
func (a answer) code() string {
	var problems []struct{ ErrorCode string }
	if json.Unmarshal([]byte(a.body), &problems) != nil || len(problems) != 1 {
		return a.body
	}
	return problems[0].ErrorCode
}

func parse[T any](t *testing.T, a answer) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(a.body), &value); err != nil {
		t.Fatalf("HTTP %d %s: %v", a.status, a.body, err)
	}
	return value
}

func column(rows []Row, name string) (values []string) {
	for _, row := range rows {
		values = append(values, row[name])
	}
	return values
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}
