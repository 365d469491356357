package kafka

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// roleToken goes with the key ROLE, and has each character that needs escaping.
const roleToken = "canary+token/with=="

var (
	awsSecrets  = props{"WORKER": "canary-worker", "TEAM": "canary-team", "ROLE": "canary-role"}
	bearerToken = regexp.MustCompile("^n,,\x01auth=Bearer ([\\w-]+)\x01\x01$")

	// In the order of the canonical query.
	signedNames = []string{"Action", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-SignedHeaders"}
)

// verifyIAM checks the first message of either form of an IAM login, and returns
// "KEY in REGION". It computes Signature Version 4 with no code of the SDK or of connectd.
func verifyIAM(message []byte, brokerHost string) (string, error) {
	fields, isToken, err := readIAM(message)
	if err != nil {
		return "", err
	}
	id, scope, _ := strings.Cut(fields["x-amz-credential"], "/")
	parts := strings.Split(scope, "/")
	signedAt, err := time.Parse("20060102T150405Z", fields["x-amz-date"])
	if err != nil || time.Since(signedAt).Abs() > 5*time.Minute || len(parts) != 4 || scope != signedAt.Format("20060102/")+parts[1]+"/kafka-cluster/aws4_request" {
		return "", errors.New("bad date or scope")
	}
	want := props{"host": brokerHost, "version": "2020_10_22", "action": "kafka-cluster:Connect", "x-amz-signedheaders": "host", "x-amz-algorithm": "AWS4-HMAC-SHA256"}
	if isToken {
		want["host"], want["version"] = "kafka."+parts[1]+".amazonaws.com", ""
	}
	want["x-amz-security-token"] = props{"ROLE": roleToken}[id]
	for name, value := range want {
		if fields[name] != value {
			return "", errors.New("bad " + name)
		}
	}
	var query []string
	for _, name := range signedNames {
		if value := fields[strings.ToLower(name)]; value != "" {
			query = append(query, name+"="+url.QueryEscape(value))
		}
	}
	canonical := fmt.Sprintf("GET\n/\n%s\nhost:%s\n\nhost\n%x", strings.Join(query, "&"), fields["host"], sha256.Sum256(nil))
	signature := []byte("AWS4" + awsSecrets[id])
	for _, text := range append(parts, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", fields["x-amz-date"], scope, sha256.Sum256([]byte(canonical)))) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(text))
		signature = mac.Sum(nil)
	}
	if fields["x-amz-signature"] != fmt.Sprintf("%x", signature) || fields["x-amz-expires"] == "" || fields["user-agent"] == "" {
		return "", errors.New("access denied")
	}
	return id + " in " + parts[1], nil
}

func readIAM(message []byte) (fields props, isToken bool, err error) {
	token := bearerToken.FindSubmatch(message)
	if token == nil {
		err = json.Unmarshal(message, &fields)
		return fields, false, err
	}
	text, err := base64.RawURLEncoding.DecodeString(string(token[1]))
	if err != nil {
		return nil, true, err
	}
	signed, err := url.Parse(string(text))
	if err != nil {
		return nil, true, err
	}
	fields = props{"host": signed.Host}
	for name, values := range signed.Query() {
		fields[strings.ToLower(name)] = values[0]
	}
	return fields, true, nil
}

// An iamBroker is a fake broker whose logins go through [verifyIAM].
type iamBroker struct {
	address string
	busy    atomic.Bool

	mu     sync.Mutex
	logins []string
}

func startIAMBroker(t *testing.T) *iamBroker {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, iamTopic))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	b := &iamBroker{address: cluster.ListenAddrs()[0]}
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
		if name := req.(*kmsg.SASLHandshakeRequest).Mechanism; name != "AWS_MSK_IAM" && name != "OAUTHBEARER" {
			resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return resp, nil, true
	})
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return b.authenticate(req.(*kmsg.SASLAuthenticateRequest)), nil, true
	})
	return b
}

func (b *iamBroker) authenticate(req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	who, err := verifyIAM(req.SASLAuthBytes, "127.0.0.1")
	switch {
	case b.busy.Load():
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[1]: Too many connects")
		return resp
	case err != nil:
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[1]: "+err.Error())
		return resp
	case !bearerToken.Match(req.SASLAuthBytes):
		resp.SASLAuthBytes = []byte(`{"version":"2020_10_22","request-id":"1"}`)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.logins = append(b.logins, who)
	return resp
}

// takeLogins returns those that were accepted since the last call.
func (b *iamBroker) takeLogins() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	logins := b.logins
	b.logins = nil
	return logins
}
