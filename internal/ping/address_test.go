package ping

import "testing"

func TestWithPort(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1":    "127.0.0.1:7174",
		"localhost":    "localhost:7174",
		"::1":          "[::1]:7174",
		"[::1]":        "[::1]:7174",
		"fe80::1%eth0": "[fe80::1%eth0]:7174",
		"127.0.0.1:9":  "127.0.0.1:9",
		"[::1]:9":      "[::1]:9",
		":9":           ":9",
		"":             "",
		"[::1":         "[::1",
		"[localhost]":  "[localhost]",
	} {
		if got := WithPort(address); got != want {
			t.Errorf("WithPort(%q) = %q, want %q", address, got, want)
		}
	}
}
