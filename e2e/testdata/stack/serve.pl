# Answers each request with a greeting, and with the count of requests in each database.
use IO::Socket::INET;

$SIG{TERM} = sub { exit };
my $server = IO::Socket::INET->new(LocalPort => 8000, Listen => 5, ReuseAddr => 1) or die $!;
while (my $client = $server->accept) {
    while (<$client>) { last if /^\r$/ }
    my $body = qx(greeter; psql -qAt -f /src/count.sql; redis-cli -h cache incr visits);
    print $client "HTTP/1.0 200 OK\r\n\r\n$body";
}
