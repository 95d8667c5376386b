// Command bench measures Weft and its peers in turn, and prints each ratio beside its target.
// Run it from the top of the repository, on an idle machine. An argument picks the figures whose
// names contain it.
//
// The peers' figures come from tools/peer-figures, and Weft's from `weft perf`. Both report the
// best of several short rounds. Each pair is measured back to back, several times, and the pair
// with the median ratio is the one shown.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	repeats := flag.Int("repeats", 5, "times to measure each pair")
	scale := flag.String("scale", "", "measure only memory and idling, on this `device`, and print the two numbers")
	flag.Parse()
	var err error
	if *scale != "" {
		err = printScale(*scale)
	} else {
		err = run(flag.Arg(0), max(*repeats, 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// output runs a program, and returns what it prints.
func output(name string, args ...string) ([]byte, error) {
	cmd := exec.Command(name, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return out, nil
}

func run(filter string, repeats int) (err error) {
	dir, err := os.MkdirTemp("", "weft-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	weft := filepath.Join(dir, "weft")
	if _, err = output("go", "build", "-o", weft, "./cmd/weft"); err != nil {
		return err
	}

	fmt.Println("| Figure | Weft | Compared with | Its figure | Ratio | Range | Target | |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- | --- |")
	for _, c := range comparisons {
		if strings.Contains(c.name, filter) {
			if err = c.print(weft, repeats); err != nil {
				return err
			}
		}
	}
	if strings.Contains("scale", filter) {
		return printScaleTable()
	}
	return nil
}

type pair struct{ ours, theirs float64 }

func (p pair) ratio() float64 { return p.ours / p.theirs }

func (c comparison) print(weft string, repeats int) error {
	pairs := make([]pair, repeats)
	var drops uint64
	for i := range pairs {
		theirs, _, err := c.other.measure(weft, c.unit)
		if err != nil {
			return err
		}
		ours, dropped, err := source{perf: c.perf}.measure(weft, c.unit)
		if err != nil {
			return err
		}
		pairs[i], drops = pair{ours, theirs}, drops+dropped
	}
	slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.ratio(), b.ratio()) })
	median := pairs[repeats/2]

	target, met := fmt.Sprintf("at least %gx", c.target), median.ratio() >= c.target
	if c.unit == microseconds {
		target, met = fmt.Sprintf("at most %gx", c.target), median.ratio() <= c.target
	}
	if c.target == 0 {
		target = ""
	}
	if c.lossless {
		target, met = strings.TrimPrefix(target+", no socket drops", ", "), met && drops == 0
	}
	fmt.Printf("| %s | %.3g %s | %s | %.3g %[3]s | %.2[6]fx | %.2f to %.2f | %s | %s |\n", c.name, median.ours, c.unit,
		c.other.name, median.theirs, median.ratio(), pairs[0].ratio(), pairs[repeats-1].ratio(), target, verdict(target != "", met))
	return nil
}

func verdict(hasTarget, met bool) string {
	switch {
	case !hasTarget:
		return ""
	case met:
		return "met"
	default:
		return "MISSED"
	}
}
