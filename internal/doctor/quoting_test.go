package doctor

import "testing"

func TestABarInANameIsNoPipeInAFix(t *testing.T) {
	var e exam
	e.found(Finding{Fix: "contrail group resume a|b"}, "%s is paused", "a|b")
	if f := e.Findings[0]; f.Fix != `contrail group resume a\|b` || f.Problem != "a|b is paused" {
		t.Errorf("got %+v", f)
	}
}
