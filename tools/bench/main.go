// Command bench measures Weft and its peers in turn, and prints each ratio beside its target.
// Run it from the top of the repository, on an idle machine. An argument picks the figures whose
// names contain it, and "scale" the table of memory and idling.
//
// The peers' figures come from tools/peer-figures, and Weft's from `weft perf`. Both report the
// best of several short rounds. The two take turns several times. The target applies to the ratio
// of their best runs, since a virtual machine's neighbours and placement only ever slow a run, and
// change from one to the next. The ratio of their medians is shown beside it.
package main

import (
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
	repeats := flag.Int("repeats", 9, "times to measure each pair")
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

	fmt.Println("| Figure | Weft: best (median) | Compared with | Its figure | Ratio | Target | |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- |")
	for _, c := range comparisons {
		if strings.Contains(c.name, filter) {
			if err = c.print(weft, repeats); err != nil {
				return err
			}
		}
	}
	if filter == "" || filter == "scale" {
		return printScaleTable()
	}
	return nil
}

// runs are the figures of one side, in rising order.
type runs []float64

func (r runs) median() float64 { return r[len(r)/2] }

func (r runs) best(u unit) float64 {
	if u == microseconds {
		return r[0]
	}
	return r[len(r)-1]
}

func (r runs) format(u unit) string { return fmt.Sprintf("%.3g (%.3g) %s", r.best(u), r.median(), u) }

func (c comparison) print(weft string, repeats int) error {
	var ours, theirs runs
	var drops uint64
	for range repeats {
		other, _, err := c.other.measure(weft, c.unit)
		if err != nil {
			return err
		}
		figure, dropped, err := source{perf: c.perf}.measure(weft, c.unit)
		if err != nil {
			return err
		}
		ours, theirs, drops = append(ours, figure), append(theirs, other), drops+dropped
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	ratio := ours.best(c.unit) / theirs.best(c.unit)

	target, met := fmt.Sprintf("at least %gx", c.target), ratio >= c.target
	if c.unit == microseconds {
		target, met = fmt.Sprintf("at most %gx", c.target), ratio <= c.target
	}
	if c.target == 0 {
		target = ""
	}
	if c.lossless {
		target, met = strings.TrimPrefix(target+", no socket drops", ", "), met && drops == 0
	}
	fmt.Printf("| %s | %s | %s | %s | %.2fx (%.2fx) | %s | %s |\n",
		c.name, ours.format(c.unit), c.other.name, theirs.format(c.unit), ratio, ours.median()/theirs.median(),
		target, verdict(target != "", met))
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
