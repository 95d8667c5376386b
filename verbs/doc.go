// Package verbs holds the plain values of RDMA: work requests, completions, attributes, statuses
// and errors. The objects that act on them are in package rdma.
//
// The names are those of libibverbs and the InfiniBand specification. Values have no hidden
// state and may be copied freely. Structs may gain fields, so write their literals with keys.
package verbs

import "strconv"

// name returns the entry of an enumeration's name table, or the type and number where it has none.
func name[T ~uint8](names []string, kind string, v T) string {
	if int(v) < len(names) && names[v] != "" {
		return names[v]
	}
	return kind + "(" + strconv.Itoa(int(v)) + ")"
}
