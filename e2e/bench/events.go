package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
)

// stampingAgent ends a turn at each of the times in its first message, by the hook that the real agents call. Its last words are the time.
const stampingAgent = `command: [bash, -c, 'read -r times; for at in $times; do
  echo "{\"hook_event_name\":\"UserPromptSubmit\"}" | cage-agent hook; sleep $((at - EPOCHSECONDS)).$((RANDOM % 9));
  echo "{\"hook_event_name\":\"Stop\",\"last_assistant_message\":\"at-${EPOCHREALTIME/./}\"}" | cage-agent hook; sleep 5; done; sleep 600']`

// Events times the way from an agent's hook to the dashboard in a real terminal, among 25 sandboxes.
func (p *Pods) Events(ctx context.Context) (err error) {
	const sandboxes, turns, name = 25, 4, "acme/fleet"
	profile := filepath.Join(p.rig.Home, "stamping.yaml")
	if err := errors.Join(p.rig.World.AddRepo(forge.NewRepo{Name: name}), os.WriteFile(profile, []byte(stampingAgent), 0o644)); err != nil {
		return err
	}
	each := func(do func(i int, s sandbox) error) error {
		var group errgroup.Group
		group.SetLimit(5)
		for i := range sandboxes {
			group.Go(func() error { return do(i, sandbox{name, fmt.Sprint("task-", i)}) })
		}
		return group.Wait()
	}
	defer func() {
		err = errors.Join(err, p.rig.Cage(context.WithoutCancel(ctx), "--repo", name, "delete", "--all", "--yes", "--force", "--purge").Err())
	}()
	if err := each(func(_ int, s sandbox) error {
		_, err := p.cage(ctx, s, "create", "--agent", profile)
		return err
	}); err != nil {
		return err
	}
	screen, err := rig.NewScreen(p.rig.Command(ctx, "dash", "--quiet", "--repo", name), p.rig.Home, 120, 80)
	if err != nil {
		return err
	}
	defer screen.Close()
	first := time.Now().Add(20 * time.Second).Unix()
	if err := each(func(i int, s sandbox) error {
		var times string
		for n := range turns {
			times += fmt.Sprint(" ", first+int64(n*sandboxes+i)/2)
		}
		_, err := p.cage(ctx, s, "exec", "--", "tmux", "new-session", "-d", "-s", "agent", "cage-agent", "launch", ";", "send-keys", times, "Enter")
		return err
	}); err != nil {
		return err
	}

	stamp, delays := regexp.MustCompile(`at-([0-9]{16})`), map[string]float64{}
	for end := time.Unix(first, 0).Add(2 * time.Minute); len(delays) < sandboxes*turns; time.Sleep(25 * time.Millisecond) {
		text := screen.Text()
		if time.Now().After(end) || ctx.Err() != nil {
			return fmt.Errorf("only %d events reached the screen:\n%s", len(delays), text)
		}
		for _, match := range stamp.FindAllStringSubmatch(text, -1) {
			if micro, _ := strconv.ParseInt(match[1], 10, 64); delays[match[1]] == 0 {
				delays[match[1]] = time.Since(time.UnixMicro(micro)).Seconds()
			}
		}
	}
	sorted := slices.Sorted(maps.Values(delays))
	p.report(shown("events: hook to screen, median (s)", median(sorted)))
	p.report(shown("events: hook to screen, p95 (s)", sorted[len(sorted)*95/100]).below(1))
	return nil
}
