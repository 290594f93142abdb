"""Types that every layer shares: ids, items, units, answers and the taxonomy. No I/O."""
