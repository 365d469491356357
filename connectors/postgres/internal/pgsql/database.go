package pgsql

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// Database names a database as Debezium does.
type Database struct {
	Hostname           string                    `key:"database.hostname" doc:"The server's host name or address. Set this or connection.url."`
	Port               int                       `key:"database.port" default:"5432" min:"1" max:"65535" doc:"The server's port."`
	DatabaseName       string                    `key:"database.dbname" doc:"The database on database.hostname."`
	DatabaseUser       string                    `key:"database.user" doc:"The role to log in as."`
	DatabasePassword   connect.Secret            `key:"database.password" doc:"The role's password."`
	DatabaseProperties map[string]connect.Secret `key:"database.<property>" doc:"A JDBC driver property, such as sslmode, sslrootcert, sslcert or sslkey."`
	DriverProperties   map[string]connect.Secret `key:"driver.<property>" doc:"The same as database.<property>."`
}

// Over returns c with these keys laid over it.
func (d Database) Over(c Connection) Connection {
	if d.Hostname != "" {
		host := net.JoinHostPort(strings.Trim(d.Hostname, "[]"), strconv.Itoa(d.Port))
		c.URL = connect.Secret("jdbc:postgresql://" + host + "/" + url.PathEscape(d.DatabaseName))
		c.keys.database = "database.dbname"
	}
	if d.DatabaseUser != "" || d.Hostname != "" && c.User == "" {
		c.keys.user = "database.user"
	}
	if d.DatabasePassword != "" || d.Hostname != "" && c.Password == "" {
		c.keys.password = "database.password"
	}
	c.User, c.Password = cmp.Or(d.DatabaseUser, c.User), cmp.Or(d.DatabasePassword, c.Password)
	properties := map[string]connect.Secret{}
	for _, given := range []map[string]connect.Secret{c.Properties, d.DriverProperties, d.DatabaseProperties} {
		maps.Copy(properties, given)
	}
	maps.DeleteFunc(properties, func(_ string, value connect.Secret) bool { return value == "" })
	c.Properties = properties
	return c
}

// ProblemsOver returns what is wrong with the two sets of keys together.
func (d Database) ProblemsOver(c Connection) []connect.Problem {
	switch {
	case d.Hostname == "" && c.URL == "":
		return []connect.Problem{{Key: "database.hostname", Message: "is required, unless connection.url is set"}}
	case d.Hostname != "" && c.URL != "":
		return []connect.Problem{{Key: "connection.url", Message: "names the server, and so does database.hostname; set one"}}
	case d.Hostname != "" && d.DatabaseName == "":
		return []connect.Problem{{Key: "database.dbname", Message: "is required with database.hostname"}}
	case d.Hostname == "" && d.DatabaseName != "":
		return []connect.Problem{{Key: "database.dbname", Message: "goes with database.hostname; connection.url names its own database"}}
	case strings.ContainsAny(d.Hostname, "/?@#, "):
		return []connect.Problem{{Key: "database.hostname", Message: "must be one host name or address; connection.url takes a URL"}}
	}
	return d.Reword(d.Over(c).Problems())
}

// Reword moves the problems of a connection made by Over to the keys that the operator wrote.
func (d Database) Reword(problems []connect.Problem) []connect.Problem {
	for i, p := range problems {
		property, ofConnection := strings.CutPrefix(p.Key, "connection.")
		switch {
		case !ofConnection:
		case d.DatabaseProperties[property] != "":
			problems[i].Key = "database." + property
		case d.DriverProperties[property] != "":
			problems[i].Key = "driver." + property
		case property == "url" && d.Hostname != "":
			problems[i].Key = "database.hostname"
		}
	}
	return problems
}
