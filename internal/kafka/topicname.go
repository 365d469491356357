package kafka

import "regexp"

const maxTopicName = 249

var topicLetters = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// IsTopicName reports whether name has only what Kafka allows in a topic's.
func IsTopicName(name string) bool {
	return len(name) <= maxTopicName && topicLetters.MatchString(name)
}
