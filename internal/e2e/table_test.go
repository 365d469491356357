package e2e

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

// A database connects anew for each statement, and so outlasts a restart of its server.
type database struct {
	t   *testing.T
	url string
}

func (d database) connect() *pgx.Conn {
	d.t.Helper()
	conn, err := pgx.Connect(d.t.Context(), d.url)
	must(d.t, err)
	return conn
}

func (d database) exec(statements string) {
	d.t.Helper()
	conn := d.connect()
	defer conn.Close(d.t.Context())
	_, err := conn.Exec(d.t.Context(), statements)
	must(d.t, err)
}

// column returns the one column of a query.
func column[T any](d database, query string, args ...any) []T {
	d.t.Helper()
	conn := d.connect()
	defer conn.Close(d.t.Context())
	rows, err := conn.Query(d.t.Context(), query, args...)
	must(d.t, err)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	must(d.t, err)
	return values
}

const (
	orderColumns = "id bigint not null, code varchar(3) not null, qty int check (qty > 0)"

	// The index of keyedOrders would hide a repeat, and loggedOrders shows it.
	keyedOrders  = "create table orders (" + orderColumns + ", primary key (id))"
	loggedOrders = "create table orders (" + orderColumns + ", arrival bigserial)"
)

// orders is the table that a flow writes.
type orders struct {
	database
	orderBy string
}

func (o orders) values() []string {
	o.t.Helper()
	return column[string](o.database, `select format('{"id":%s,"code":"%s","qty":%s}', id, code, qty) from orders order by `+o.orderBy)
}

func (o orders) count() int {
	o.t.Helper()
	return column[int](o.database, "select count(*) from orders")[0]
}

// The first three are for the server to find, by the table's constraints.
var orderFlaws = []flaw{
	{"api", "22001", valued(`{"id":%d,"code":"long","qty":1}`)},
	{"api", "23502", valued(`{"id":%d,"code":null,"qty":1}`)},
	{"api", "23514", valued(`{"id":%d,"code":"c","qty":-1}`)},
	brokenJSON,
	{"api", "22P02", valued(`{"id":%d,"code":"c","qty":"many"}`)},
	{"api", "22003", valued(`{"id":%d,"code":"c","qty":4000000000}`)},
	{"api", "22021", valued(`{"id":%d,"code":"\u0000","qty":1}`)},
	{"api", "42703", valued(`{"id":%d,"code":"c","qty":1,"colour":"red"}`)},
	{"deserialization", "", valued("\xff\x00\xfe%d")},
}
