"""Stand-ins for remote services. Each speaks HTTP on loopback."""
