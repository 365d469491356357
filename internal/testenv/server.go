package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// packageDir is taken before any test can change directory.
var packageDir, _ = os.Getwd()

// A Server is a real server that belongs to one test, which may halt it. It is
// removed, with its data, when the test ends.
type Server struct {
	// Addr is the superuser's URL for PostgreSQL, and host:port for the others.
	Addr string

	tb     testing.TB
	script string
	port   int
	env    []string
}

// StartPostgres starts a private PostgreSQL server.
func StartPostgres(tb testing.TB) *Server {
	tb.Helper()
	s := startServer(tb, "postgres")
	s.Addr = "postgres://postgres@" + loopback(s.port) + "/postgres?sslmode=disable"
	return s
}

// StartKafka starts a private Kafka broker. Set CONNECTD_KAFKA_SETTINGS first,
// one key=value a line, to change its settings.
func StartKafka(tb testing.TB) *Server {
	tb.Helper()
	s := startServer(tb, "kafka")
	s.Addr = loopback(s.port)
	return s
}

// StartProxiedKafka starts a private broker with further listeners, each of
// which can be reached only through its proxy. settings has one key=value a line.
func StartProxiedKafka(tb testing.TB, listeners int, settings string) (*Server, []*Proxy) {
	tb.Helper()
	port := FreePort(tb)
	advertised := "PLAINTEXT://" + loopback(port)
	bound, protocols := advertised+",CONTROLLER://"+loopback(port+1), "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	var proxies []*Proxy
	for i := range listeners {
		behind := loopback(FreePort(tb))
		proxies = append(proxies, NewProxy(tb, behind))
		bound += fmt.Sprintf(",PROXIED%d://%s", i, behind)
		advertised += fmt.Sprintf(",PROXIED%d://%s", i, proxies[i].Addr)
		protocols += fmt.Sprintf(",PROXIED%d:PLAINTEXT", i)
	}
	s := startServerAt(tb, "kafka", port, fmt.Sprintf(
		"CONNECTD_KAFKA_SETTINGS=listeners=%s\nadvertised.listeners=%s\nlistener.security.protocol.map=%s\n%s", bound, advertised, protocols, settings))
	s.Addr = loopback(port)
	return s, proxies
}

// StartJavaConnect starts a worker of Apache Kafka Connect, with the variables
// of scripts/java-connect as NAME=value.
func StartJavaConnect(tb testing.TB, env ...string) *Server {
	tb.Helper()
	s := startServerAt(tb, "java-connect", FreePort(tb), env...)
	s.Addr = loopback(s.port)
	return s
}

// Halt shuts the server down and keeps its data.
func (s *Server) Halt() {
	s.tb.Helper()
	if err := s.run("halt"); err != nil {
		s.tb.Fatal(err)
	}
}

// Start brings a halted server back at the same address, and returns once it answers.
func (s *Server) Start() {
	s.tb.Helper()
	if err := s.run("start"); err != nil {
		s.tb.Fatal(err)
	}
}

func startServer(tb testing.TB, kind string) *Server {
	tb.Helper()
	return startServerAt(tb, kind, FreePort(tb))
}

func startServerAt(tb testing.TB, kind string, port int, env ...string) *Server {
	tb.Helper()
	script, err := findScript(kind)
	if err != nil {
		tb.Fatal(err)
	}
	s := &Server{tb: tb, script: script, port: port, env: env}
	tb.Cleanup(func() {
		if err := s.run("stop"); err != nil {
			tb.Error(err)
		}
	})
	s.Start()
	return s
}

func (s *Server) run(action string) error {
	cmd := exec.Command(s.script, action, strconv.Itoa(s.port))
	cmd.Env = append(os.Environ(), s.env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func findScript(name string) (string, error) {
	for dir := packageDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if script, err := exec.LookPath(filepath.Join(dir, "scripts", name)); err == nil {
			return script, nil
		}
	}
	return "", errors.New("cannot find scripts/" + name + ": run the tests inside the repository")
}
