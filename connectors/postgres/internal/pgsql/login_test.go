package pgsql

import (
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestEachAddressKeepsTheAttemptThatGotFurthest(t *testing.T) {
	answer := func(code string) error { return fmt.Errorf("a:1: %w", &pgconn.PgError{Code: code, Message: "no"}) }
	noTLS, down := errors.New("a:1: no TLS"), errors.New("b:1: down")
	for _, tt := range []struct {
		tried []error
		want  string
	}{
		{[]error{noTLS, answer(codeBadPassword)}, "a:1: no (SQLSTATE 28P01)"},
		{[]error{answer(codeNotAdmitted), noTLS}, "a:1: no (SQLSTATE 28000)"},
		{[]error{answer(codeNotAdmitted), answer(codeBadPassword)}, "a:1: no (SQLSTATE 28P01)"},
		{[]error{answer("53300"), answer(codeNotAdmitted)}, "a:1: no (SQLSTATE 53300)"},
		{[]error{down, down, noTLS}, "b:1: down; a:1: no TLS"},
	} {
		if got := attemptsOf(fmt.Errorf("connect: %w", errors.Join(tt.tried...))).Error(); got != tt.want {
			t.Errorf("attempts %q read %q, want %q", tt.tried, got, tt.want)
		}
	}
}
