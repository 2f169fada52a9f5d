"""What every client of a service shares: hosts, keys, time, HTTP and retries."""
