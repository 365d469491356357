package pgsql

import (
	"fmt"
	"testing"

	"github.com/connectd-io/connectd/connect"
)

func TestConnectionURL(t *testing.T) {
	for _, tt := range []struct {
		config Connection
		want   string
	}{
		{Connection{URL: "postgres://u:p%40ss@db:5433/shop?sslmode=disable"}, "u:p@ss@db:5433/shop tls=off path= hosts=1"},
		{Connection{URL: "postgresql://u:p@db/shop?sslmode=require&user=w", User: "a b", Password: "&?"}, "a b:&?@db:5432/shop tls=on path= hosts=1"},
		{Connection{URL: "jdbc:postgresql://db/shop?user=u&password=a+b%2B&ssl=true&currentSchema=a,b"}, "u:a b+@db:5432/shop tls=verified path=a,b hosts=1"},
		{Connection{URL: "JDBC:PostgreSQL://a:1,b:2/shop?ssl&sslfactory=org.postgresql.ssl.NonValidatingFactory&targetServerType=primary", User: "u", Password: "p"},
			"u:p@a:1/shop tls=on path= hosts=2"},
		{Connection{URL: "jdbc:postgresql://[::1]/shop?user=u&password=p&stringtype=unspecified", Properties: map[string]connect.Secret{"sslmode": "disable", "user": "w"}},
			"u:p@::1:5432/shop tls=off path= hosts=1"},
	} {
		c, _, err := tt.config.Parse()
		if err != nil {
			t.Errorf("parse(%s): %v", string(tt.config.URL), err)
			continue
		}
		tls := "off"
		if c.TLSConfig != nil {
			tls = map[bool]string{true: "on", false: "verified"}[c.TLSConfig.InsecureSkipVerify]
		}
		got := fmt.Sprintf("%s:%s@%s:%d/%s tls=%s path=%s hosts=%d", c.User, c.Password, c.Host, c.Port, c.Database, tls, c.RuntimeParams["search_path"], 1+len(c.Fallbacks))
		if got != tt.want {
			t.Errorf("parse(%s)\n got %s\nwant %s", string(tt.config.URL), got, tt.want)
		}
	}
}
