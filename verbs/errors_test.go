package verbs_test

import (
	"errors"
	"testing"

	"github.com/weft/weft/verbs"
)

func TestCompletionErrIsItsStatus(t *testing.T) {
	good, bad := verbs.Completion{}, verbs.Completion{Status: verbs.Flushed}
	if good.Err() != nil || !errors.Is(bad.Err(), verbs.Flushed) || errors.Is(bad.Err(), verbs.RetryExceeded) {
		t.Errorf("the errors are %v and %v", good.Err(), bad.Err())
	}
}

func TestRejectErrorIsErrRejected(t *testing.T) {
	err := &verbs.RejectError{Reason: verbs.RejectNoListener}
	if !errors.Is(err, verbs.ErrRejected) || err.Error() != "connection rejected: nothing listens on that port" {
		t.Errorf("the error is %v", err)
	}
}
