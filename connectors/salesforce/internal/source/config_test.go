package source

import (
	"fmt"
	"testing"

	"github.com/connectd-io/connectd/internal/sfsim"
)

func TestBadConfigNamesKeyAndFix(t *testing.T) {
	for setting, want := range map[string]string{
		"sf.sobjects=":                       "sf.sobjects: is required unless sf.platform.events",
		"sf.sobjects=Account WHERE":          "is not an API name",
		"sf.sobjects=X__c,X__":               "X__c and X__ are the same",
		"sf.sobjects=Account,account":        "Account and account are the same",
		"sf.sobjects=A,B,C,D,E,F":            "raise sf.sobjects.max",
		"sf.sobjects=X__e":                   "list it in sf.platform.events",
		"sf.platform.events=Contact":         "does not end in __e",
		"sf.topic.prefix=a/b":                "sf.topic.prefix: must be",
		"sf.heartbeat.topic=a b":             "sf.heartbeat.topic: must be",
		"sf.snapshot.since=2024-01-31 OR 1=": "sf.snapshot.since: must be a date",
		"sf.poll.interval.ms=8699":           "at least 8700",
	} {
		_, problems := parseSettings(setting)
		equal(t, "problems of "+setting, len(problems), 1)
		contains(t, fmt.Sprint(problems), want)
	}
}

func TestSplitDealsRoundRobin(t *testing.T) {
	config, _ := parseSettings("sf.sobjects=A,B", "sf.platform.events=C__e")
	for tasks, want := range map[int]string{1: "[A,B,C__e]", 2: "[A,C__e B]", 9: "[A B C__e]"} {
		var got []string
		for _, share := range config.Split(tasks) {
			got = append(got, share["sf.task.sobjects"])
		}
		equal(t, fmt.Sprint("shares of ", tasks), fmt.Sprint(got), want)
	}
}

func TestTaskReadsOnlyItsShare(t *testing.T) {
	o := newOrg(t, sfsim.Options{})
	r := o.streaming("sf.sobjects=Account,Contact", "sf.task.sobjects=Account")
	equal(t, "pipelines", len(r.live), 1)
	r.expectNoMore()
}

func TestCheckOrgNamesEachMissingThing(t *testing.T) {
	o := newOrg(t, sfsim.Options{Objects: []sfsim.Object{{Name: "Mute__c", NoChangeEvents: true}}})
	client := o.client()
	defer client.Close()
	config, _ := parseSettings("sf.sobjects=Account,Mute__c,Nope__c", "sf.platform.events=Order_Placed__e,Nope__e")
	problems := config.CheckOrg(t.Context(), client)
	equal(t, "problems", len(problems), 3)
	contains(t, fmt.Sprint(problems), "/data/Mute__ChangeEvent", "sf.realtime.mode=polling", "describe Nope__c", "sf.platform.events: look up /event/Nope__e")
	config, _ = parseSettings("sf.sobjects=Mute__c", polling)
	equal(t, "problems when polling", len(config.CheckOrg(t.Context(), client)), 0)
}
