package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	tableName      = "connectd_demo_orders"
	connectTimeout = 10 * time.Second

	createTable = `CREATE TABLE ` + tableName + ` (
		id       integer PRIMARY KEY,
		item     text NOT NULL,
		quantity integer NOT NULL CONSTRAINT quantity_is_positive CHECK (quantity > 0),
		price    numeric(8, 2) NOT NULL
	);
	COMMENT ON TABLE ` + tableName + ` IS '` + ownership + `'`
)

type table struct{ url string }

func (table) String() string { return "the table " + tableName }

func (t table) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(t.url)
	if err != nil || !strings.Contains(t.url, "://") {
		// pgx quotes the URL, and cannot always tell which part is the password.
		return nil, errors.New("--postgres must be a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE")
	}
	config.ConnectTimeout = connectTimeout
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%w\nCheck the URL of --postgres, or leave it out to write to a file", err)
	}
	return conn, nil
}

func (t table) prepare(ctx context.Context) error {
	conn, err := t.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var exists, own bool
	err = conn.QueryRow(ctx, `SELECT t IS NOT NULL, obj_description(t, 'pg_class') IS NOT DISTINCT FROM $2 FROM to_regclass($1) t`,
		tableName, ownership).Scan(&exists, &own)
	switch {
	case err != nil:
	case !exists:
		_, err = conn.Exec(ctx, createTable)
	case own:
		_, err = conn.Exec(ctx, "TRUNCATE ONLY "+tableName)
	default:
		return fmt.Errorf("%s exists and the demo did not make it; rename it, or give --postgres another database", t)
	}
	if err != nil {
		return fmt.Errorf("prepare %s: %w", t, err)
	}
	return nil
}

func (t table) config() map[string]string {
	return map[string]string{
		"connector.class":   "PostgresSink",
		"connection.url":    t.url,
		"table.name.format": tableName,
		"insert.mode":       "upsert",
		"pk.mode":           "record_value",
		"pk.fields":         "id",
	}
}

func (table) refused() []string {
	return []string{
		`"item":"jars","quantity":"two","price":2.10}`,
		`"item":"spoons","quantity":-4,"price":1.20}`,
		`"item":null,"quantity":1,"price":9.00}`,
	}
}

func (t table) contents(ctx context.Context) ([]string, error) {
	conn, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	const layout = "%2s  %-10s  %8s  %6s"
	lines := []string{fmt.Sprintf(layout, "id", "item", "quantity", "price")}
	var id, item, quantity, price string
	rows, _ := conn.Query(ctx, "SELECT id::text, item, quantity::text, price::text FROM "+tableName+" o ORDER BY o.id") // ForEachRow returns the error
	_, err = pgx.ForEachRow(rows, []any{&id, &item, &quantity, &price}, func() error {
		lines = append(lines, fmt.Sprintf(layout, id, item, quantity, price))
		return nil
	})
	return lines, err
}
