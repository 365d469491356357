// Package pgsql holds what the PostgreSQL sink and source share: how to reach a
// server, what its errors mean, and how to quote for it.
package pgsql
