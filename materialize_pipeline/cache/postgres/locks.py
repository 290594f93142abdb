"""The keys of the cache's advisory locks. They must not change: different releases can share a database."""

WRITE_LOCK_KEY = 0x6D705F6361636865
"""Writers hold this lock in shared mode, and deletions in exclusive mode. Readers never acquire it.

It prevents the deletion of an orphan entity that a concurrent writer is adding to a bucket.
"""

INSTALL_LOCK_KEY = WRITE_LOCK_KEY + 1
"""Serializes schema installation.

Reusing `WRITE_LOCK_KEY` would deadlock: a writer that waits for it holds a table lock that `CREATE INDEX` needs.
"""
