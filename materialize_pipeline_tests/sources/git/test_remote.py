import pytest

from materialize_pipeline.sources.git.remote import parse_remote


@pytest.mark.parametrize(
    ("url", "name", "pull_url_prefix"),
    [
        ("https://ann:s3cret@github.com/Acme/Shop.git/", "acme/shop", "https://github.com/Acme/Shop/pull/"),
        ("https://ann:s3/cr@t@github.com/acme/shop?token=s3cret", "acme/shop", "https://github.com/acme/shop/pull/"),
        ("ssh://git@gitlab.com:22/a/b/c.git", "a/b/c", "https://gitlab.com/a/b/c/-/merge_requests/"),
        ("https://a@dev.azure.com/a/b/_git/c", "a/b/c", "https://dev.azure.com/a/b/_git/c/pullrequest/"),
        ("git@ssh.dev.azure.com:v3/a/b/c", "a/b/c", "https://dev.azure.com/a/b/_git/c/pullrequest/"),
        ("https://code.example.org/scm/acme/shop.git", "acme/shop", ""),
        ("helper::https://ann:s3cret@code.example.org/acme/shop", "acme/shop", ""),
        ("github.com-work:acme/shop", "acme/shop", ""),
        ("/srv/git/other.git", "my-directory", ""),
        ("file:///srv/git/other.git", "my-directory", ""),
        ("", "my-directory", ""),
    ],
)
def test_repository_is_named_after_its_origin_without_credentials(url, name, pull_url_prefix):
    remote = parse_remote(url, "My#Directory.git")
    assert (remote.repo, remote.pull_url_prefix) == (name, pull_url_prefix)
    assert "s3" not in repr(remote)
