#!/bin/sh
# Runs a command with Go's vector instructions switched on, if egress/scan/vector_*.go are written for this Go.
# It is only for the egress: whatever is built so is compiled anew.
case $(go env GOVERSION) in
go1.26*) export GOEXPERIMENT=simd ;;
esac
exec "$@"
