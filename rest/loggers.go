package rest

import (
	"net/http"
	"strings"
)

// rootLogger is a worker's only logger.
const rootLogger = "root"

type loggerInfo struct {
	Level        string `json:"level"`
	LastModified *int64 `json:"last_modified"`
}

func (a api) rootInfo() loggerInfo {
	level, modified := a.worker.LogLevel()
	info := loggerInfo{Level: level}
	if !modified.IsZero() {
		info.LastModified = new(modified.UnixMilli())
	}
	return info
}

func (a api) listLoggers(*http.Request) (reply, error) {
	return ok(map[string]loggerInfo{rootLogger: a.rootInfo()})
}

func (a api) logger(r *http.Request) (reply, error) {
	if name := param(r, "logger"); !strings.EqualFold(name, rootLogger) {
		return reply{}, errorf(http.StatusNotFound, "Logger %s not found.", name)
	}
	return ok(a.rootInfo())
}

func (a api) setLogger(r *http.Request) (reply, error) {
	const shape = `{"level":"DEBUG"}`
	body, err := readBody[struct {
		Level string `json:"level"`
	}](r, shape)
	level := strings.ToUpper(strings.TrimSpace(body.Level))
	switch {
	case err != nil:
		return reply{}, err
	case level == "":
		return reply{}, errorf(http.StatusBadRequest, "The request has no level; send %s", shape)
	}

	var affected []string
	wholeCluster := strings.EqualFold(r.URL.Query().Get("scope"), "cluster")
	if name := param(r, "logger"); strings.EqualFold(name, rootLogger) {
		affected, err = []string{rootLogger}, a.worker.SetLogLevel(r.Context(), level, wholeCluster)
	} else {
		// Operators such as Strimzi set Java's loggers, and would stop at an error.
		a.Log.Warn("Setting this logger's level has no effect; set that of root", "logger", name)
	}
	if err != nil || wholeCluster {
		return reply{code: http.StatusNoContent}, err
	}
	return ok(affected)
}
