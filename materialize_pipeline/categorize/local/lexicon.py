"""Stop words, and synonym groups. Each group is a feature, so the model generalizes from one word to its synonyms."""

from materialize_pipeline.categorize.local.tokenizer import build_stem_set

_VERB_GROUPS = (
    "fix resolve solve repair correct",
    "add introduce implement support create provide",
    "allow enable expose offer accept let permit extend enhance include show display integrate",
    "prevent avoid ensure handle guard dont do stop catch respect honor preserve restore ignore skip check keep "
    "tolerate escape account disallow reject correctly properly only always never",
    "refactor simplify cleanup clean tidy polish restructure reorganize rework streamline consolidate unify "
    "deduplicate decouple modernize harmonize rearrange reorganise reorder redesign rewrite standardize",
    "rename move extract inline split merge separate relocate encapsulate reuse",
    "remove delete drop eliminate prune deprecate",
    "replace use switch migrate convert port prefer",
    "update change modify adjust tweak revise refine edit sync align adapt",
    "improve make set get pass return apply run log disable throw",
    "bump upgrade downgrade pin unpin release prepare publish",
    "optimize speed reduce accelerate parallelize",
    "document clarify explain mention describe reword translate",
    "test verify cover deflake",
    "format reformat indent lint gofmt rustfmt fmt beautify",
    "revert undo rollback",
)
_OTHER_GROUPS = (
    "bug defect issue problem regression glitch workaround",
    "crash npe panic segfault deadlock race hang leak overflow corrupt corruption freeze infinite stuck",
    "wrong incorrect incorrectly broken invalid inconsistent unexpected erroneous bad improper stale malformed faulty",
    "fail failure error exception cannot cant unable doesnt isnt wont shouldnt not",
    "when if after null empty undefined nil missing",
    "new feature ability capability option initial possibility configurable optional",
    "unused dead obsolete redundant unnecessary unneeded useless duplicate legacy leftover old",
    "typo spelling grammar wording",
    "doc docs documentation javadoc docstring readme comment guide tutorial changelog manual jsdoc godoc kdoc",
    "whitespace indentation checkstyle style prettier eslint clippy pep flake warning import findbugs sonar "
    "sonarqube coverity spotbugs pmd rubocop pylint linter cosmetic nit spaces",
    "testcase junit spec coverage flaky mock fixture assertion unittest",
    "faster slow performance perf allocation cache lazy efficient efficiency speedup "
    "optimization optimisation optimise",
    "dependency deps version library snapshot",
    "ci travis jenkins workflow circleci gradle maven pom makefile cmake build gitignore",
    "readability maintainability clarity consistency better cleaner structure naming simplicity "
    "simplification reorganization reorg duplication complexity visibility nesting",
)

VERB_STEMS = build_stem_set(" ".join(_VERB_GROUPS))
GROUP_IDS_BY_STEM = {
    stem: group_id for group_id, words in enumerate(_VERB_GROUPS + _OTHER_GROUPS, 1) for stem in build_stem_set(words)
}
"""The ids are hashed into features, so reordering the groups invalidates the shipped weights."""

STOP_WORD_STEMS = build_stem_set(
    "wip update change modify edit tweak adjust misc miscellaneous stuff thing minor small tiny little quick more some "
    "various several few other another further again final last latest initial first commit save checkpoint snapshot "
    "progress work working done todo tmp temp temporary try trying attempt oops ok okay hmm foo bar baz asdf xxx x "
    "code file files via upload upload sync push merge branch main master address apply review reviewer feedback "
    "suggestion requested pr mr no message empty untitled the a an and to of in on for from it this that all "
    "with as up 0 #1"
)
"""A title that contains only these stems is uninformative."""
