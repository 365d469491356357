package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/jackc/pgx/v5"
)

// A destination is new and empty for each run.
type destination interface {
	// config is the connector's keys that say where to write.
	config() map[string]string

	// check wants each good record there, once and intact.
	check(ctx context.Context, data dataset) error

	remove() error
}

// A table is the table of orders, in a database of its own.
type table struct {
	server, database string
	url              string
}

func newTable(ctx context.Context, l *lab) (destination, error) { return createTable(ctx, l.postgres) }

func createTable(ctx context.Context, server string) (*table, error) {
	address, err := url.Parse(server)
	if err != nil {
		return nil, errors.New("-postgres must be a postgres:// URL")
	}
	t := &table{server: server, database: newName()}
	address.Path = "/" + t.database
	t.url = address.String()
	// The checkpoint keeps the last run's writes from being flushed during this one.
	if err := execute(ctx, server, "CREATE DATABASE "+t.database, "CHECKPOINT"); err != nil {
		return nil, err
	}
	if err := execute(ctx, t.url, ordersTable); err != nil {
		return nil, errors.Join(err, t.remove())
	}
	return t, nil
}

func execute(ctx context.Context, url string, statements ...string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) config() map[string]string {
	return map[string]string{
		"connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector", "connection.url": t.url,
		"table.name.format": "orders", "insert.mode": "upsert", "pk.mode": "record_value", "pk.fields": "id",
	}
}

func (t *table) check(ctx context.Context, data dataset) error {
	conn, err := pgx.Connect(ctx, t.url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var o order
	good := data.tally(false)
	rows, _ := conn.Query(ctx, "SELECT id, customer, email, status, qty, (amount * 100)::int, created, note FROM orders") // ForEachRow returns its error
	_, err = pgx.ForEachRow(rows, []any{&o.id, &o.customer, &o.email, &o.status, &o.qty, &o.cents, &o.created, &o.note}, func() error {
		if o.created = o.created.UTC(); o != orderOf(o.id) {
			return fmt.Errorf("row %d is %v, want %v", o.id, o, orderOf(o.id))
		}
		return good.add(o.id)
	})
	if err != nil {
		return err
	}
	return good.complete()
}

func (t *table) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	return execute(ctx, t.server, "DROP DATABASE "+t.database+" WITH (FORCE)")
}

// A topicCopy is a topic that gets the input's records.
type topicCopy struct {
	lab   *lab
	topic string
}

func newCopy(ctx context.Context, l *lab) (destination, error) {
	c := topicCopy{l, newName()}
	return c, l.createTopic(ctx, c.topic)
}

func (c topicCopy) config() map[string]string {
	return map[string]string{"connector.class": "KafkaSink", "kafka.topic": c.topic}
}

func (c topicCopy) check(ctx context.Context, data dataset) error {
	return c.lab.checkTopic(ctx, c.topic, data.tally(false))
}

func (c topicCopy) remove() error { return c.lab.deleteTopics(c.topic) }
