package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"cage.dev/cage/api/policy"
)

const (
	// maxCommands bounds the bytes of a push before its pack. A push of 30,000 tags fits.
	maxCommands = 4 << 20
	// maxRef bounds a ref's name, so that a status line for it fits in a packet.
	maxRef = 4096
	// maxReason bounds the reason in a status line.
	maxReason = 1024
)

// Update asks to move one ref. New is Zero in a deletion, Old in a creation.
type Update struct {
	Ref      string
	Old, New ID
}

// Push is all of a push request that comes before its pack.
type Push struct {
	// Updates is empty in the probe that git sends before a large push.
	Updates []Update
	// Report and SideBand say which kind of reply the client reads.
	Report, SideBand bool
	// DryRun asks for the verdict alone. OtherOptions is set if any other push option came.
	DryRun, OtherOptions bool
}

// ReadPush leaves r at the start of the pack. Its errors never quote the input.
func ReadPush(r io.Reader) (Push, error) {
	var push Push
	var hasOptions bool
	limited := &io.LimitedReader{R: r, N: maxCommands}
	err := eachLine(limited, func(line string) error {
		// A shallow client's boundary does not matter: the mirror has all history.
		if strings.HasPrefix(line, "shallow ") {
			return nil
		}
		if len(push.Updates) == 0 {
			var list string
			line, list, _ = strings.Cut(line, "\x00")
			capabilities := strings.Fields(list)
			if line == "push-cert" {
				return errors.New("signed pushes are not offered")
			}
			hasOptions = slices.Contains(capabilities, "push-options")
			push.Report, push.SideBand = slices.Contains(capabilities, "report-status"), slices.Contains(capabilities, "side-band-64k")
		}
		update, err := parseUpdate(line)
		push.Updates = append(push.Updates, update)
		return err
	})
	if err == nil && hasOptions {
		err = eachLine(limited, func(option string) error {
			push.DryRun = push.DryRun || option == policy.DryRunOption
			push.OtherOptions = push.OtherOptions || option != policy.DryRunOption
			return nil
		})
	}
	switch _, quotes := errors.AsType[*pktline.ErrorLine](err); {
	case err == nil:
		return push, nil
	case limited.N == 0:
		err = errors.New("the list of ref updates is longer than 4 MiB")
	case quotes:
		err = errors.New("a push holds an error packet")
	}
	return Push{}, err
}

func parseUpdate(line string) (Update, error) {
	fields := strings.Split(line, " ")
	if len(fields) != 3 || fields[2] == "" || len(fields[2]) > maxRef || strings.ContainsAny(fields[2], "\x00\n") {
		return Update{}, errors.New("a ref update is not OLD NEW REF")
	}
	from, err := ParseID(fields[0])
	if err != nil {
		return Update{}, err
	}
	to, err := ParseID(fields[1])
	return Update{Ref: fields[2], Old: from, New: to}, err
}

// Command is the start of a request that makes update, which the server refuses
// unless the ref is still at Old. The pack follows it.
func Command(update Update, sideBand bool) string {
	capabilities := " report-status"
	if sideBand {
		capabilities += " side-band-64k"
	}
	return packet(fmt.Sprintf("%s %s %s\x00%s", update.Old, update.New, update.Ref, capabilities)) + flush
}

// Status is what became of one ref. Reason is empty if it moved.
type Status struct{ Ref, Reason string }

// KeepAlive is a part of the reply that the client ignores.
func (p Push) KeepAlive() string {
	if !p.SideBand || !p.Report {
		return ""
	}
	return packet(string(sideband.PackData))
}

// Progress is a part of the reply that the client prints after "remote:".
func (p Push) Progress(text string) string {
	if !p.SideBand || !p.Report {
		return ""
	}
	return packet(string(sideband.ProgressMessage) + text)
}

// Reply ends the reply to p. The client prints text after "remote:".
func (p Push) Reply(text string, statuses []Status) string {
	var report strings.Builder
	if p.Report {
		report.WriteString(packet("unpack ok\n"))
		for _, s := range statuses {
			if s.Reason == "" {
				report.WriteString(packet("ok " + s.Ref + "\n"))
			} else {
				report.WriteString(packet("ng " + s.Ref + " " + s.Reason[:min(len(s.Reason), maxReason)] + "\n"))
			}
		}
		report.WriteString(flush)
	}
	if !p.SideBand {
		return report.String()
	}
	var reply strings.Builder
	bands := sideband.NewMuxer(sideband.Sideband, &reply) // Its larger size does not fit in a packet.
	_, _ = bands.WriteChannel(sideband.ProgressMessage, []byte(text))
	_, _ = io.WriteString(bands, report.String())
	return reply.String() + flush
}

// Outcome is a server's reply to a Command.
type Outcome struct {
	// Messages is what the server and its hooks printed.
	Messages string
	// Reason is empty if the ref moved.
	Reason string
}

// ReadOutcome reads the reply to a Command for ref. With an error, nobody knows
// whether the ref moved, and the Outcome holds only the messages so far.
func ReadOutcome(r io.Reader, ref string, sideBand bool) (Outcome, error) {
	var outcome Outcome
	if sideBand {
		var messages strings.Builder
		bands := sideband.NewDemuxer(sideband.Sideband64k, r)
		bands.Progress = &messages
		report, err := io.ReadAll(bands)
		if err != nil { // The report alone decides: a connection that breaks after it changes nothing.
			messages.WriteString(err.Error())
		}
		outcome.Messages, r = messages.String(), bytes.NewReader(report)
	}
	unpack, err := readLine(r)
	if err != nil {
		return outcome, fmt.Errorf("read the status report: %w", err)
	}
	if unpack != "unpack ok" {
		outcome.Reason = "could not " + unpack
		return outcome, nil
	}
	status, err := readLine(r)
	if reason, refused := strings.CutPrefix(status, "ng "+ref+" "); err == nil && refused && reason != "" {
		outcome.Reason = reason
	} else if err != nil || status != "ok "+ref {
		return outcome, errors.New("the status report does not name the branch")
	}
	return outcome, nil
}
