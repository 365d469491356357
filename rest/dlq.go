package rest

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"
)

// letterRoutes are served by [Options.DLQ].
var letterRoutes = []string{
	"GET /connectors/{name}/dlq",
	"GET /connectors/{name}/dlq/letters",
	"GET /connectors/{name}/dlq/letters/{letter}",
	"GET /connectors/{name}/dlq/export",
	"POST /connectors/{name}/dlq/replay",
	"POST /connectors/{name}/dlq/discard",
	"GET /connectors/{name}/dlq/jobs",
	"GET /connectors/{name}/dlq/jobs/{job}",
	"DELETE /connectors/{name}/dlq/jobs/{job}",
	"POST /check/sample",
}

func (a api) routeLetters(mux chi.Router) {
	letters := cmp.Or(a.DLQ, http.Handler(a.serve(fail(http.StatusNotFound, "HTTP 404 Not Found"))))
	for _, pattern := range letterRoutes {
		method, path, _ := strings.Cut(pattern, " ")
		mux.MethodFunc(method, path, func(w http.ResponseWriter, r *http.Request) {
			if health := a.worker.Health(); !health.Started {
				a.serve(fail(http.StatusServiceUnavailable, startingMessage(health)))(w, r)
				return
			}
			letters.ServeHTTP(w, r)
		})
	}
}
