package reporter

import "testing"

func FuzzBudget(f *testing.F) {
	for _, seed := range []string{"5%/1000", "0.5 % / 200", "0%/1", "100%/10", "5%/0", "5/1000", "-1%/10"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var b budget
		if b.UnmarshalText([]byte(text)) == nil && (b.percent < 0 || b.percent >= 100 || b.window < 1 || b.window >= 1e6) {
			t.Errorf("%q gave %+v", text, b)
		}
	})
}

func TestOldFailuresLeaveTheWindow(t *testing.T) {
	r := New(Config{Budget: budget{percent: 10, window: 10}}, Options{})
	for i := range 100 {
		var f *Failure
		if i%10 == 9 {
			f = &Failure{}
		}
		if err := r.Count(f); err != nil {
			t.Fatalf("record %d, at exactly 10%%: %v", i, err)
		}
	}
	if r.Count(&Failure{}) == nil {
		t.Error("2 failures in 10 are within a budget of 10%")
	}
}
