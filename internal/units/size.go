// Package units reads and writes the quantities of the command line.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

var sizeUnits = map[string]int{
	"": 1, "b": 1,
	"k": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gib": 1 << 30, "gb": 1e9,
}

// ParseSize reads a count of bytes such as 8, 64KiB or 64M. K, M and G are powers of two, as in
// perftest and nccl-tests; KB, MB and GB are powers of ten.
func ParseSize(s string) (int, error) {
	text := strings.TrimSpace(s)
	unit := strings.TrimLeft(text, "0123456789")
	n, err := strconv.Atoi(text[:len(text)-len(unit)])
	scale, ok := sizeUnits[strings.ToLower(strings.TrimSpace(unit))]
	if err != nil || !ok || n > math.MaxInt/scale {
		return 0, fmt.Errorf("%q is not a size; write a whole number of bytes, such as 8, 64KiB, 1MiB or 64M", s)
	}
	return n * scale, nil
}

// FormatSize writes n bytes in the largest binary unit that divides it, as ParseSize reads it.
func FormatSize(n int) string {
	for _, unit := range []string{"GiB", "MiB", "KiB"} {
		if scale := sizeUnits[strings.ToLower(unit)]; n != 0 && n%scale == 0 {
			return strconv.Itoa(n/scale) + unit
		}
	}
	return strconv.Itoa(n) + "B"
}
