package command

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/settings"
)

// maxExtraCAs keeps each sidecar's policy well inside a Secret's 1 MiB.
const maxExtraCAs = 400 << 10

// uplinkFlags are a company's proxy and CA settings.
type uplinkFlags struct {
	proxy             string
	extraCAs, noProxy []string
}

func (f *uplinkFlags) register(flags *pflag.FlagSet, users string) {
	flags.StringArrayVar(&f.extraCAs, "extra-ca", nil, "PEM `file` of root certificates that "+users+" also trust (repeatable)")
	flags.StringVar(&f.proxy, "proxy", "", "`URL` of a company proxy for "+users)
	flags.StringSliceVar(&f.noProxy, "no-proxy", nil, "`hosts` or *.suffixes to reach without that proxy; name the intranet's")
}

func (f uplinkFlags) applyTo(uplink *policy.Uplink, flags *pflag.FlagSet) error {
	noProxy, patternErr := hostPatterns("--no-proxy", f.noProxy)
	extraCAs, readErr := readCAs(f.extraCAs)
	if err := cmp.Or(patternErr, readErr); err != nil {
		return err
	}
	setIfGiven(flags, "proxy", &uplink.Proxy, f.proxy)
	setIfGiven(flags, "no-proxy", &uplink.NoProxy, noProxy)
	setIfGiven(flags, "extra-ca", &uplink.ExtraCAs, extraCAs)
	return settings.CheckUplink(*uplink)
}

func hostPatterns(flag string, texts []string) ([]string, error) {
	var patterns []string
	for _, text := range texts {
		pattern, err := policy.CanonicalPattern(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

func readCAs(paths []string) (string, error) {
	var all string
	for _, path := range paths {
		if path == "" {
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("--extra-ca: %w", err)
		}
		certificates, err := settings.ReadCAs(file, maxExtraCAs-len(all))
		if err := errors.Join(err, file.Close()); err != nil {
			return "", fmt.Errorf("--extra-ca %s: %w", path, err)
		}
		all += certificates
	}
	return all, nil
}

// askForIntranet says why sandboxes behind a proxy may be unable to read the web.
func askForIntranet(e *env, uplink policy.Uplink) {
	if uplink.Proxy != "" && len(uplink.NoProxy) == 0 {
		e.Say("If only the proxy resolves public names, cage cannot tell them from the intranet's, and sandboxes reach only listed hosts.")
		e.Say("To open the rest, name the intranet's suffixes, as in: --no-proxy '*.corp.example.com'")
	}
}
