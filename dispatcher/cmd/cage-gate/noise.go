// SPDX-License-Identifier: AGPL-3.0-only

package main

import (
	"encoding/base64"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trufflesecurity/trufflehog/v3/pkg/detectors"
	"github.com/trufflesecurity/trufflehog/v3/pkg/pb/detector_typepb"

	"cage.dev/cage/dispatcher/internal/gate/noise"
	"cage.dev/cage/egress/scan"
)

var (
	// publicPart matches the names of the parts that go with a secret without being one.
	publicPart = regexp.MustCompile(`(^|_)(id|sid|url|host|endpoint|domain|subdomain|email|user|username|name|organization|database|registry|type)$`)
	// loginPassword finds the password of a URL or a connection string.
	loginPassword = regexp.MustCompile(`^[\w+:]+://[^:@\s]*:(\S*)@|(?i:password|pwd)=([^;&\s]*)`)
)

// secretsOf returns the parts of r that make it worth reporting, which is none
// if it is noise. TruffleHog counts on verification to drop such results. Its
// own filter is not used, since it also drops one random key in two hundred.
func secretsOf(kind detector_typepb.DetectorType, r detectors.Result, data []byte) []string {
	raw := string(r.Raw)
	if password, ok := passwordOf(kind, r); ok {
		return unless(scan.WeakPassword(password), password)
	}
	switch kind {
	case detector_typepb.DetectorType_JWT:
		return unless(noise.JWT(raw, time.Now()), raw)
	case detector_typepb.DetectorType_GCP:
		return nil // Its secret is a private key, and the rule private-key finds those that are real.
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(r.SecretParts)) {
		if !publicPart.MatchString(name) {
			parts = append(parts, r.SecretParts[name])
		}
	}
	if len(parts) == 0 {
		parts = []string{raw}
	}
	return slices.DeleteFunc(parts, func(part string) bool {
		if part == r.SecretParts["password"] {
			plain, err := url.PathUnescape(part)
			return scan.WeakPassword(part) || err == nil && scan.WeakPassword(plain)
		}
		_, sample := detectors.UuidFalsePositives[detectors.FalsePositive(strings.ToLower(part))]
		return sample || noise.Token(part, data)
	})
}

func unless(isNoise bool, secret string) []string {
	if isNoise {
		return nil
	}
	return []string{secret}
}

// passwordOf knows the detectors whose secret is a password that a user may have chosen.
func passwordOf(kind detector_typepb.DetectorType, r detectors.Result) (password string, ok bool) {
	switch kind {
	case detector_typepb.DetectorType_Docker:
		login, err := base64.StdEncoding.DecodeString(string(r.Raw))
		_, password, ok = strings.Cut(string(login), ":")
		return password, ok && err == nil
	case detector_typepb.DetectorType_Postgres, detector_typepb.DetectorType_MongoDB, detector_typepb.DetectorType_RabbitMQ,
		detector_typepb.DetectorType_FTP, detector_typepb.DetectorType_JDBC, detector_typepb.DetectorType_Redis:
		found := loginPassword.FindStringSubmatch(string(r.Raw))
		if found == nil {
			return "", kind == detector_typepb.DetectorType_JDBC && !strings.Contains(string(r.Raw), "@") // An address alone.
		}
		password = found[1] + found[2]
		if unescaped, err := url.PathUnescape(password); err == nil {
			password = unescaped
		}
		return password, true
	}
	return "", false
}
