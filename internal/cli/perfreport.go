package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/internal/units"
)

// perfReport prints results as they come.
type perfReport struct {
	out             io.Writer
	json            *json.Encoder
	rows, wrong     int
	resent, dropped uint64
}

func newPerfReport(cmd *cobra.Command) *perfReport {
	return &perfReport{out: cmd.OutOrStdout(), json: jsonOutput(cmd)}
}

const perfRow = "%-6s  %-6s  %6s  %10s  %8s  %8s  %8s  %8s  %s\n"

func (p *perfReport) add(r perf.Result) error {
	checked := "intact"
	if !r.Verified {
		p.wrong, checked = p.wrong+1, "WRONG"
	}
	if p.json != nil {
		return p.json.Encode(r)
	}
	if p.rows++; p.rows == 1 {
		fmt.Fprintf(p.out, "%66s\n", "CPU s per GB")
		fmt.Fprintf(p.out, perfRow, "device", "op", "size", "latency us", "GB/s", "Mmsg/s", "client", "server", "bytes")
	}
	p.resent, p.dropped = p.resent+r.Retransmitted, p.dropped+r.SocketDrops
	_, err := fmt.Fprintf(p.out, perfRow, r.Device, r.Op, units.FormatSize(r.Size),
		figure(r.LatencyUS), figure(r.GBPerS), figure(r.MMsgPerS), figure(r.ClientCPU), figure(r.ServerCPU), checked)
	return err
}

// figure writes three significant digits, with at most four after the point.
func figure(x float64) string {
	return strconv.FormatFloat(x, 'f', int(min(max(2-math.Floor(math.Log10(x)), 0), 4)), 64)
}

func (p *perfReport) finish() error {
	if p.resent+p.dropped > 0 {
		fmt.Fprintf(p.out, "\n%d packets were sent again, and full sockets dropped %d.\n", p.resent, p.dropped)
	}
	if p.wrong > 0 {
		return errors.New("wrong bytes arrived")
	}
	return nil
}
