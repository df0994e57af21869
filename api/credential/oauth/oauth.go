// Package oauth turns an issuer's answer into what a credential stores.
package oauth

import (
	"cmp"
	"time"

	"golang.org/x/oauth2"

	"cage.dev/cage/api/credential"
)

// AccessOf schedules a token's renewal for the middle of its life, or for as soon after that as its issuer allows.
func AccessOf(token *oauth2.Token, now time.Time) credential.Access {
	a := credential.Access{Token: token.AccessToken, Expires: cmp.Or(token.Expiry, now.Add(time.Hour)).UTC()}
	a.RenewAt = now.Add(max(a.Expires.Sub(now)/2, time.Second)).UTC()
	var earliest time.Time
	switch said := token.Extra("earliest_refresh_at").(type) {
	case float64:
		earliest = time.Unix(int64(said), 0)
	case string:
		earliest, _ = time.Parse(time.RFC3339, said) // What is no time asks for none.
	}
	if earliest.After(a.RenewAt) && earliest.Before(a.Expires) {
		a.RenewAt = earliest.UTC()
	}
	return a
}
