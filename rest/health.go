package rest

import (
	"net/http"
	"strings"
)

// compatibleVersion is the Kafka Connect release whose API this is. Clients
// parse it to choose the routes that they use.
const compatibleVersion = "4.1.0-connectd"

func (a api) serverInfo(*http.Request) (reply, error) {
	return ok(struct {
		Version   string `json:"version"`
		Commit    string `json:"commit"`
		ClusterID string `json:"kafka_cluster_id"`
	}{compatibleVersion, a.Version, a.worker.Health().ClusterID})
}

type verdict struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

func startingMessage(h Health) string {
	return strings.TrimSpace("The worker is starting. " + h.Outage)
}

func (a api) health(r *http.Request) (reply, error) {
	h := a.worker.Health()
	h.Unready = nil
	return judge(r, h, http.StatusInternalServerError)
}

// live fails only for what a restart of the process would mend.
func (a api) live(r *http.Request) (reply, error) {
	return judge(r, Health{Started: true, Stalled: a.worker.Health().Stalled}, http.StatusServiceUnavailable)
}

func (a api) ready(r *http.Request) (reply, error) {
	return judge(r, a.worker.Health(), http.StatusServiceUnavailable)
}

// judge tells a probe without credentials no names of tasks or brokers.
func judge(r *http.Request, h Health, unhealthyCode int) (reply, error) {
	code, v := verdictOn(h, unhealthyCode)
	if _, known := CallerOf(r.Context()); code != http.StatusOK && !known {
		v.Message = "Send credentials to see why."
	}
	return reply{code: code, body: v}, nil
}

func verdictOn(h Health, unhealthyCode int) (int, verdict) {
	var trouble string
	switch {
	case !h.Started:
		return http.StatusServiceUnavailable, verdict{"starting", startingMessage(h)}
	case h.Outage != "":
		trouble = h.Outage
	case len(h.Stalled) > 0:
		trouble = "A commit hangs in: " + strings.Join(h.Stalled, ", ")
	case len(h.Unready) > 0:
		trouble = "Starting or being rebuilt: " + strings.Join(h.Unready, ", ")
	default:
		return http.StatusOK, verdict{"healthy", "The worker passes this check."}
	}
	return unhealthyCode, verdict{"unhealthy", trouble}
}
