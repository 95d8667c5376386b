package testenv

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const childVar = "WEFT_TESTENV_CHILD"

func TestProgramsListsOnlyWhatIsMissing(t *testing.T) {
	if err := Programs(os.Args[0]); err != nil {
		t.Errorf("the test's own program gives %v", err)
	}
	const want = "not on the PATH: weft-absent-1, weft-absent-2"
	if err := Programs("weft-absent-1", os.Args[0], "weft-absent-2"); err == nil || err.Error() != want {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestNeedSkipsExceptInCI(t *testing.T) {
	if program := os.Getenv(childVar); program != "" {
		Need(t, Programs(program))
		return
	}
	for _, tc := range []struct{ ci, program, want string }{
		{"", "weft-absent", "--- SKIP"},
		{"true", "weft-absent", "--- FAIL"},
		{"true", os.Args[0], "--- PASS"},
	} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "CI="+tc.ci, childVar+"="+tc.program)
		if out, err := child.CombinedOutput(); !strings.Contains(string(out), tc.want) {
			t.Errorf("with CI=%s and %s: want %q, got %v and:\n%s", tc.ci, tc.program, tc.want, err, out)
		}
	}
}
