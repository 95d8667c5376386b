package memory

import "github.com/weft/weft/verbs"

// Lookup returns the region that has a key, or nil. It checks no right.
func (t *Table) Lookup(key verbs.Key) *Region {
	if r := *t.slot(key); r != nil && r.Key == key {
		return r
	}
	return nil
}
