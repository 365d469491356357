package sfapi

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/connectd-io/connectd/connect"
)

// A quota is one of the org's rolling 24-hour allocations.
type quota struct{ name, gauge string }

var (
	apiRequests   = quota{"DailyApiRequests", "salesforce_api_requests_remaining"}
	bulkQueryJobs = quota{"DailyBulkV2QueryJobs", "salesforce_bulk_query_jobs_remaining"}
	bulkBatches   = quota{"DailyBulkApiBatches", "salesforce_bulk_batches_remaining"}
)

const (
	reserveShare = 0.05            // of a quota, below which calls are spaced out
	maxSpacing   = time.Minute     // calls go on, since only a reply shows that the quota is back
	limitsMaxAge = 5 * time.Minute // reading the limits is itself a call
)

// A Limit is the state of one allocation.
type Limit struct{ Max, Remaining int64 }

// spacing is the least time between two calls. At the edge of the reserve it is
// the rate at which the pool refills, and it grows as the reserve shrinks.
func (l Limit) spacing() time.Duration {
	reserve := reserveShare * float64(l.Max)
	if l.Max <= 0 || float64(l.Remaining) > reserve {
		return 0
	}
	refill := float64(24*time.Hour) / float64(l.Max)
	return time.Duration(min(refill*reserve/float64(max(l.Remaining, 1)), float64(maxSpacing)))
}

// Limits reads the org's allocations by name.
func (c *Client) Limits(ctx context.Context) (map[string]Limit, error) {
	limits, err := call[map[string]Limit](ctx, c, request{what: "read the org's limits", method: http.MethodGet, path: "/limits/"})
	for _, q := range []quota{apiRequests, bulkQueryJobs, bulkBatches} {
		if limit, ok := limits[q.name]; ok {
			c.governor.observe(q, limit)
		}
	}
	return limits, err
}

// admitJob waits for a Bulk quota. Those, unlike the API quota, are not reported with every reply.
func (c *Client) admitJob(ctx context.Context, q quota) error {
	if c.governor.limitsAreDue() {
		// The user may lack the right to read them; an unknown limit blocks nothing.
		if _, err := c.Limits(ctx); err != nil {
			c.config.Log.Debug("Salesforce limits are unknown", "error", err)
		}
	}
	return c.governor.admit(ctx, q)
}

// A governor spaces out calls when a quota is nearly gone, which leaves the
// rest to the org's other integrations.
type governor struct {
	log     *slog.Logger
	monitor connect.Monitor

	mu         sync.Mutex
	limits     map[quota]Limit
	lastCall   map[quota]time.Time
	limitsRead time.Time
}

func newGovernor(log *slog.Logger, monitor connect.Monitor) *governor {
	return &governor{log: log, monitor: monitor, limits: map[quota]Limit{}, lastCall: map[quota]time.Time{}}
}

func (g *governor) limitsAreDue() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	due := time.Since(g.limitsRead) >= limitsMaxAge
	if due {
		g.limitsRead = time.Now()
	}
	return due
}

var apiUsage = regexp.MustCompile(`(?:^|[;,]\s*)api-usage=(\d{1,18})/(\d{1,18})`)

func (g *governor) observeHeader(limitInfo string) {
	if m := apiUsage.FindStringSubmatch(limitInfo); m != nil {
		used, _ := strconv.ParseInt(m[1], 10, 64)
		allowed, _ := strconv.ParseInt(m[2], 10, 64)
		g.observe(apiRequests, Limit{Max: allowed, Remaining: max(allowed-used, 0)})
	}
}

func (g *governor) observe(q quota, limit Limit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	wasLow, isLow := g.limits[q].spacing() > 0, limit.spacing() > 0
	g.limits[q] = limit
	g.monitor.Gauge(q.gauge, float64(limit.Remaining))
	if isLow {
		g.monitor.Note(q.name, fmt.Sprintf("quota nearly exhausted (%d of %d left); calls are %v apart",
			limit.Remaining, limit.Max, limit.spacing().Round(time.Millisecond)))
	}
	switch {
	case isLow && !wasLow:
		g.monitor.Count("quota_nearly_exhausted")
		g.log.Warn("Salesforce quota "+q.name+" nearly exhausted; slowing down", "remaining", limit.Remaining, "max", limit.Max)
	case wasLow && !isLow:
		g.monitor.Note(q.name, "")
		g.log.Info("Salesforce quota "+q.name+" has recovered", "remaining", limit.Remaining, "max", limit.Max)
	}
}

// admit waits for the caller's turn. When the wait would take over half of
// ctx's time, it returns a transient error that says when to come back.
func (g *governor) admit(ctx context.Context, q quota) error {
	g.mu.Lock()
	limit := g.limits[q]
	wait := max(0, time.Until(g.lastCall[q].Add(limit.spacing())))
	if limit.spacing() == 0 {
		wait = 0
	}
	deadline, hasDeadline := ctx.Deadline()
	tooLong := wait > 0 && hasDeadline && wait > time.Until(deadline)/2
	if !tooLong {
		g.lastCall[q] = time.Now().Add(wait)
	}
	g.mu.Unlock()
	if wait == 0 {
		return nil
	}
	if !tooLong {
		select {
		case <-time.After(wait):
			return nil
		case <-ctx.Done():
		}
	}
	return &connect.Error{
		Kind: connect.KindTransient, Code: "QUOTA_NEARLY_EXHAUSTED", RetryAfter: wait, Err: ctx.Err(),
		Message: fmt.Sprintf("Salesforce quota %s nearly exhausted (%d of %d left)", q.name, limit.Remaining, limit.Max),
	}
}
