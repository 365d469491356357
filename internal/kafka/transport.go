package kafka

import kafkago "github.com/segmentio/kafka-go"

// NewTransport returns a kafka-go transport, which connects on first use. Pass
// its errors to [Classify], and call CloseIdleConnections when done with it.
// It knows of no topic but those given.
//
// It logs in as it dials, and not by kafka-go's SASL, which has no deadline,
// takes a lost connection for a wrong password, and lets a session expire.
func (s Settings) NewTransport(topics ...string) *kafkago.Transport {
	transport := &kafkago.Transport{ClientID: s.clientID(), Dial: s.dial, DialTimeout: dialTimeout}
	transport.MetadataTopics = append([]string{}, topics...) // nil would list every topic every few seconds
	if s.mechanism != nil {
		transport.Dial = s.dialAndLogIn
	}
	return transport
}
