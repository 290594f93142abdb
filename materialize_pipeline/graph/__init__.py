"""Links between items, and the components that they form. No I/O.

`node` reduces one item to a `Node`. `grouping` turns all nodes into the members and links of each unit.
"""
