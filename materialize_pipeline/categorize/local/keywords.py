"""Keyword rules for the categories that have few or no training examples.

Matching ignores case, suffixes and punctuation, and `0` matches any number. Each phrase must be unambiguous in almost
any codebase: `security` alone is not, because it is also a common module name.
"""

from itertools import pairwise

from materialize_pipeline.categorize.local.tokenizer import extract_stems


class PhraseMatcher:
    """Indexes phrases by their first two stems, so matching time does not grow with the number of phrases."""

    def __init__(self, phrases_by_category: dict[str, str]) -> None:
        self._categories = tuple(phrases_by_category)
        self._phrases_by_prefix: dict[tuple[int, ...], list[tuple[list[int], str]]] = {}
        for category, phrases in phrases_by_category.items():
            for phrase in map(extract_stems, phrases.split(",")):
                self._phrases_by_prefix.setdefault(tuple(phrase[:2]), []).append((phrase, category))
        self._unigrams = frozenset(prefix[0] for prefix in self._phrases_by_prefix if len(prefix) == 1)
        self._bigrams = frozenset(prefix for prefix in self._phrases_by_prefix if len(prefix) == 2)

    def find_categories(self, stems: list[int]) -> tuple[str, ...]:
        """Return the categories that have a phrase in `stems`, in definition order."""
        if self._unigrams.isdisjoint(stems) and self._bigrams.isdisjoint(pairwise(stems)):
            return ()
        matched_categories = {
            category
            for start in range(len(stems))
            for prefix_length in (1, 2)
            for phrase, category in self._phrases_by_prefix.get(tuple(stems[start : start + prefix_length]), ())
            if stems[start : start + len(phrase)] == phrase
        }
        return tuple(category for category in self._categories if category in matched_categories)


CATEGORIES_BY_BODY_KEYWORD = {
    "cve-20": "risk.vulnerability",
    "ghsa-": "risk.vulnerability",
    "rustsec-": "risk.vulnerability",
    "security vulnerabilit": "risk.vulnerability",
    "an attacker": "risk.vulnerability",
    "postmortem": "operational.incident_response",
    "post-mortem of": "operational.incident_response",
    "production outage": "operational.incident_response",
    "production incident": "operational.incident_response",
}
"""Matched as lowercase substrings. The list is short because bodies mention many topics incidentally."""

RISK_AND_OPERATIONAL_PHRASES = PhraseMatcher(
    {
        "risk.vulnerability": """
            cve 0, ghsa, rustsec, pysec, cwe 0, security advisory, dependabot alert, vulnerability, vulnerable, vuln,
            xss, cross site scripting, sql injection, command injection, header injection, log injection, path
            traversal, directory traversal attack, zip slip, ssrf, xxe, rce, redos attack, idor, remote code execution,
            open redirect, prototype pollution, privilege escalation, timing attack, denial of service, dos attack,
            auth bypass, authentication bypass, authorization bypass, session fixation, request smuggling, security
            fix, security patch, security update, security issue, security hole, security flaw, security bug, npm
            audit, log4shell, leaked credential, leaked secret, leaked api key, csrf attack, injection attack,
            prevent injection""",
        "operational.incident_response": """
            outage, incident, postmortem, post mortem for, sev 0, inc 0, root cause analysis, production is down,
            prod is down, prod down, production down, site is down, site down, emergency rollback, emergency fix,
            roll back production, rollback production, roll back deploy, rollback deploy, production hotfix, hotfix
            production, hotfix prod, hotfix for production""",
        "operational.on_call": """
            on call rotation, on call handoff, on call handover, on call shift, on call schedule, on call alert, on
            call engineer, on call duty, on call page, oncall rotation, oncall handoff, oncall alert, runbook, noisy
            alert, flapping alert, alert noise, alert fatigue, tune alert, silence alert, paging alert, pager alert,
            pagerduty alert, pagerduty escalation, PagerDuty alert, PagerDuty escalation""",
        "operational.support": """
            support ticket 0, support ticket #0, support escalation, customer escalation, customer ticket, customer
            support request, customer support ticket, support request from, support ticket from, for support ticket,
            zendesk ticket, helpdesk ticket, help customer, assist customer, investigate customer, manual data fix,
            data fix for, one off script""",
        "risk.compliance": """
            gdpr, ccpa, hipaa, soc 0, pci dss, pci compliance, iso 0 audit, iso 0 certification, sox audit, sox
            compliance, fedramp, lgpd, compliance audit, compliance report, compliance review, license compliance,
            regulatory, audit evidence, data retention policy, right to be forgotten, right to erasure, privacy
            policy, cookie consent, quarterly access review, pii, for compliance""",
        "risk.security": """
            security hardening, harden security, harden auth, harden authentication, harden login, harden session,
            harden password, harden tls, harden ssh, harden permissions, harden cookie, security audit, security
            review, security scan, security header, improve security, pentest, pen test, penetration test, threat
            model, least privilege, brute force attack, brute force protection, prevent brute force,
            sanitize user input, clickjacking, csrf protection, hsts,
            content security policy, rotate secret, rotate credential, rotate key, rotate api key, rotate signing key,
            secret rotation, credential rotation, hardcoded secret, hardcoded password, hardcoded credential, secret
            scanning, encrypt at rest, encryption at rest, enforce mfa, enforce 2fa, require mfa, require 2fa, enforce
            https, enforce tls, weak cipher, redact secret, redact password""",
    }
)
"""Matched in titles. The first matching category takes precedence."""

ISSUE_PHRASES = PhraseMatcher(
    {
        "feature_delivery.roadmap": "i want, i would like, i'd like, ability to, feature request",
        "quality.reliability": "is slow, are slow, too slow, very slow, takes too long, high latency, high cpu",
        "quality.bugfix": """
            cannot, can't, unable to, not working, doesn't, does not, isn't, is not, are not, fails, crashes, broken,
            wrong, incorrect, throws""",
    }
)
"""Matched in issue titles: common wordings of symptoms and feature requests."""

SUBCATEGORY_PHRASES = PhraseMatcher(
    {
        "feature_delivery.customer": """
            customer request, requested by, customer asked, customer feedback, feature request, client asked""",
        "feature_delivery.enablement": """
            sdk, internal tool, internal api, internal platform, developer portal, design system, scaffold, feature
            flag, terraform, helm chart, client library""",
        "quality.reliability": """
            backoff, circuit breaker, failover, resilience, resilient, reliability, graceful shutdown, add retry,
            slo""",
        "maintenance.tooling": """
            release 0, release v 0, prepare release, prepare for release, bump version, version bump, bump v 0, bump
            to, next development, new version commit, new release, release version, start version, start 0 0""",
        "maintenance.upgrade": """
            bump, upgrade, downgrade, deps, update dependency, update all dependency, dependency update, update dev
            dependency, update requirements, lock file maintenance, to 0 0, to v 0, to version 0, to latest, pre
            commit autoupdate""",
        "maintenance.debt": """
            unused, dead code, obsolete, deprecate, deprecation, legacy, tech debt, technical debt, cleanup, clean up,
            leftover, unneeded, no longer, remove old, drop support, remove support""",
    }
)
"""Subcategories with no Conventional Commits type. A match moves weight only within its theme."""

_LABELS_BY_CATEGORY = {
    "risk.vulnerability": "vulnerability, cve",
    "operational.incident_response": "incident, outage, postmortem, post mortem, sev 0, hotfix",
    "operational.on_call": "on call, oncall, pagerduty, PagerDuty, toil",
    "operational.support": "support, customer support, support request, support ticket, service request, it help, "
    "helpdesk, escalation",
    "risk.compliance": "compliance, gdpr, soc 0, hipaa, pci, legal, privacy",
    "risk.security": "security, hardening, pentest",
    "maintenance.upgrade": "dependency, deps, dependency upgrade, upgrade",
    "quality.bugfix": "bug, bugfix, bug fix, fix, defect, regression, crash, fehler, bogue, anomalie, erro, defeito",
    "quality.reliability": "performance, perf, reliability, stability",
    "feature_delivery.customer": "customer request, feature request",
    "feature_delivery.enablement": "enabler, enablement",
    "feature_delivery.roadmap": "feature, new feature, feat, enhancement",
    "maintenance.debt": "tech debt, technical debt, techdebt, debt, cleanup, chore, maintenance, housekeeping",
    "maintenance.refactor": "refactor",
    "quality.testing": "test, flaky, flaky test",
    "maintenance.docs": "docs, documentation",
    "maintenance.tooling": "ci, ci cd, build, tooling, github actions",
}
CATEGORIES_BY_LABEL = {
    tuple(extract_stems(label)): category
    for category, labels in _LABELS_BY_CATEGORY.items()
    for label in labels.split(",")
}
"""Labels, issue types and scopes, by their stems. The whole label must match: `needs tests` has no category."""
