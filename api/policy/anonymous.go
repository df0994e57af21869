package policy

// AnonymousReadsAsk is the value of AnonymousReadsHeader while anonymous reads spend the allowance. The
// dispatcher serves the sandbox's own repositories as ever. To a request that would go out anonymously it
// answers with the rule NoAnonymousReads, and records nothing: the egress charges it, and sends it again.
const AnonymousReadsAsk = "ask"

// NoAnonymousReads is the dispatcher's rule for an anonymous read that the egress has not allowed.
const NoAnonymousReads = "forge.no-anonymous-reads"
