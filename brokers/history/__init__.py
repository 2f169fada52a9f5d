"""Downloads: bars through the vendors that feed paper sessions, and company facts."""
