"""Decides which key prefixes are tracker projects, so that `PAY-12` is a ticket and `UTF-8` is not."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from materialize_pipeline.graph.catalog import Catalog
from materialize_pipeline.graph.references import LinkBasis

_NON_PROJECT_PREFIXES = frozenset({
    "UTF", "UCS", "ISO", "IEC", "IEEE", "ECMA", "ES", "ANSI", "CP", "WINDOWS", "LATIN", "BASE", "GMT", "UTC",
    "SHA", "SHA2", "SHA3", "MD", "CRC", "AES", "RSA", "TLS", "SSL", "PKCS", "FIPS", "HTTP", "X86", "ARM", "IPV",
    "CVE", "CWE", "GHSA", "RUSTSEC", "PYSEC", "OWASP", "SOC", "GPL", "LGPL", "AGPL", "BSD", "APACHE",
    "RFC", "PEP", "JSR", "JEP", "KEP", "ADR", "KIP", "FLIP", "PIP", "SIP", "AIP", "BIP", "EIP", "ERC", "CEP",
    "GH", "PR", "ISSUE", "PATCH", "PART", "STEP", "PHASE", "DAY", "WEEK", "SPRINT", "RELEASE", "VERSION", "RC",
    "ALPHA", "BETA", "GPT", "COVID",
})  # fmt: skip
"""Standards, advisories, proposals and counters. They are never inferred, but can be synced or configured."""

# A project is inferred from upper-case references in one repository that reach all three of these thresholds,
_MIN_ITEM_SHARE = 0.05
_MIN_REFERENCES = 3
_MIN_DISTINCT_KEYS = 2
# or from this many distinct keys, in any letter case, that start a subject or follow a closing keyword.
_MIN_STRONG_KEYS = 20


def find_tracker_projects(catalog: Catalog, configured_projects: Iterable[str]) -> set[str]:
    """Return the projects that are configured, named by a source's structured fields, or inferred from text."""
    nodes, get_project = catalog.nodes, catalog.get_project
    projects = {project.upper() for project in configured_projects}
    projects.update([get_project(nodes[issue].id) for issue in catalog.synced_indexes_by_kind["issue"]])
    projects.update([get_project(worklog.parent_id) for worklog in catalog.worklogs])

    uppercase_keys: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    strong_keys: defaultdict[str, set[str]] = defaultdict(set)
    for index in catalog.indexes_with_references:
        node = nodes[index]
        for reference in node.references:
            project = get_project(reference.target_id)
            if not project or project in projects:
                continue
            if reference.basis <= LinkBasis.CLOSES_FIELD:
                projects.add(project)
            elif project not in _NON_PROJECT_PREFIXES:
                if reference.is_uppercase:
                    uppercase_keys[project, node.repo].append(reference.target_id)
                if reference.basis in (LinkBasis.LEADING_KEY, LinkBasis.CLOSING_KEYWORD):
                    strong_keys[project].add(reference.target_id)

    projects.update(project for project, keys in strong_keys.items() if len(keys) >= _MIN_STRONG_KEYS)
    if uppercase_keys:
        item_counts = Counter(node.repo for node in nodes if node.kind != "issue")
        for (project, repo), keys in uppercase_keys.items():
            min_references = max(_MIN_REFERENCES, _MIN_ITEM_SHARE * item_counts[repo])
            if len(keys) >= min_references and len(set(keys)) >= _MIN_DISTINCT_KEYS:
                projects.add(project)
    return projects - {""}
