from collections import Counter

from materialize_pipeline.identity.people import UNKNOWN_AUTHOR, identify_people


def list_display_names(*authors, **configured_aliases):
    people = identify_people(Counter((author, False) for author in authors), configured_aliases)
    return [people.names_by_author[author, False] for author in authors]


def test_display_name_is_the_most_frequent_full_name():
    authors = [*["ann <a@example.org>"] * 3, "A. Lee <a@example.org>", *["Ann Lee <a@example.org>"] * 2]
    assert set(list_display_names(*authors)) == {"Ann Lee"}


def test_distinct_people_with_one_name_get_unique_display_names():
    assert list_display_names("alex <a@one.example>", "alex <b@two.example>") == ["alex", "alex (b@two.example)"]


def test_configured_name_and_its_aliases_match_one_person():
    assert list_display_names("Alex <>", "zed <z@example.org>", ALEX=("z@example.org",)) == ["ALEX", "ALEX"]


def test_cjk_name_without_a_space_is_a_full_name():
    assert list_display_names("张伟 <a@one.example>", "张伟 <b@two.example>") == ["张伟", "张伟"]


def test_empty_author_is_displayed_as_unknown():
    assert list_display_names("") == [UNKNOWN_AUTHOR]


def test_bot_is_not_merged_with_the_person_whose_address_it_uses():
    person, bot = ("Ann Lee <ann@example.org>", False), ("Deploy <ann@example.org>", True)
    people = identify_people(Counter([person, bot]), {})
    assert people.names_by_author == {person: "Ann Lee", bot: "Deploy"}
    assert people.names_by_alias["ann@example.org"] == "Ann Lee"
