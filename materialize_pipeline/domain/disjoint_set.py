"""Union-find over the integers below a count."""


class DisjointSet:
    def __init__(self, count: int) -> None:
        self._parents = list(range(count))
        self._sizes = [1] * count

    def find(self, member: int) -> int:
        """Return the root of the set that contains `member`."""
        parents = self._parents
        while (parent := parents[member]) != member:
            parents[member] = member = parents[parent]
        return member

    def get_size(self, member: int) -> int:
        return self._sizes[self.find(member)]

    def union(self, first: int, second: int) -> None:
        first, second, sizes = self.find(first), self.find(second), self._sizes
        if first != second:
            if sizes[first] < sizes[second]:
                first, second = second, first
            self._parents[second] = first
            sizes[first] += sizes[second]

    def list_roots(self) -> list[int]:
        """Return the root of each member, by index."""
        return list(map(self.find, self._parents))
